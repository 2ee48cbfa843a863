#include <assert.h>

#include "analysis/stacks/scanner.h"

void scan_leave_stub(struct scanner *scanner, struct place to, unsigned flags)
{
    assert(scanner->stub.kind != STUB_NONE);
    struct stub_visit stub = scanner->stub;
    struct stack_op op = op_of(scanner, OP_JUMP, to, OP_INDIRECT | flags);
    scanner->stub.kind = STUB_NONE;
    op.stub_instructions = op.position - stub.position;
    if (stub.kind == STUB_FOUND) {
        op.kind = OP_STUB_LEAVE;
        pairing_add_barrier(&scanner->pairing, op);
        return;
    }
    op.position = stub.position;
    if (stub.kind == STUB_CALLED) {
        op.kind = OP_CALL;
        op.address = stub.return_address;
        op.call_scope = stub.call_scope;
        pairing_add_call(&scanner->pairing, op, stub.from);
    } else if (!(flags & OP_BY_RETURN)) {
        add_jump(scanner, op, stub.from);
    }
}

void scan_hold_stub(struct scanner *scanner)
{
    struct stub_visit stub = scanner->stub;
    if (stub.kind == STUB_NONE)
        return;
    struct stack_op op = op_of(scanner, OP_STUB_ENTER, (struct place){0},
                               stub.kind == STUB_CALLED  ? OP_BY_CALL
                               : stub.kind == STUB_FOUND ? OP_STILL_IN_STUB
                                                         : 0);
    op.address = stub.return_address;
    op.call_scope = stub.kind == STUB_CALLED ? stub.call_scope : NULL;
    op.stub_instructions = scanner->position - stub.position;
    pairing_add_barrier(&scanner->pairing, op);
    scanner->stub.kind = STUB_NONE;
}

bool scan_pass_stub(struct scanner *scanner, struct place to)
{
    enum transfer transfer = scanner->transfer;
    bool is_jump = transfer == TRANSFER_DIRECT || transfer == TRANSFER_INDIRECT_JUMP;
    if (scanner->stub.kind != STUB_NONE && is_jump) {
        if (to.function->role != ROLE_STUB)
            scan_leave_stub(scanner, to, 0);
        return true;
    }

    /* Code that was taken for a stub, but calls or returns, is treated as a function. */
    if (scanner->stub.kind != STUB_NONE) {
        scan_leave_stub(scanner, (struct place){scanner->function, true},
                        transfer == TRANSFER_RETURN ? OP_BY_RETURN : 0);
    }
    if (to.function->role != ROLE_STUB || transfer == TRANSFER_RETURN)
        return false;
    scanner->stub = (struct stub_visit){is_jump ? STUB_JUMPED_TO : STUB_CALLED, scanner->function,
                                        transfer_return_address(transfer, scanner->return_address),
                                        scanner->position, scanner->call_scope};
    return true;
}
