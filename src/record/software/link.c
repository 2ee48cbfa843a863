#include "record/software/link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/path.h"
#include "record/kernel/census.h"
#include "record/software/procfs.h"

#define OWN_IPC_NAMESPACE "/proc/thread-self/ns/ipc"

enum {
    MOST_SLOTS_IN_SEGMENT = 256,
    WATCHER_STACK_SIZE = 256 * 1024,
};

static void wake(_Atomic uint32_t *word)
{
    ++*word;
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* A descriptor of a task's IPC namespace; -1 if that is ours, or is not known. */
static int open_namespace(int tid)
{
    struct path path;
    struct stat ours, its;
    path_format(&path, "/proc/%d/ns/ipc", tid);
    bool differs = stat(OWN_IPC_NAMESPACE, &ours) == 0 && stat(path.text, &its) == 0 &&
                   ours.st_ino != its.st_ino;
    return differs ? open(path.text, O_RDONLY | O_CLOEXEC) : -1;
}

/* Moves this thread to an IPC namespace. Returns a descriptor of the one it left, or -1. */
static int enter_namespace(int fd)
{
    int own = fd < 0 ? -1 : open(OWN_IPC_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (own >= 0 && setns(fd, CLONE_NEWIPC) != 0) {
        close(own);
        return -1;
    }
    return own;
}

static void leave_namespace(int own)
{
    if (own >= 0) {
        setns(own, CLONE_NEWIPC);
        close(own);
    }
}

/* It is marked for removal at once, so that it goes with the last process that has it mapped. */
static void *create_segment(size_t size, uid_t owner, int32_t *id)
{
    *id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
    if (*id < 0)
        return NULL;
    void *memory = shmat(*id, NULL, 0);
    int cause = errno;
    shmctl(*id, IPC_RMID, NULL);
    struct shmid_ds status;
    if (owner != geteuid() && shmctl(*id, IPC_STAT, &status) == 0) {
        status.shm_perm.uid = owner;
        shmctl(*id, IPC_SET, &status);
    }
    errno = cause;
    return (intptr_t)memory == -1 ? NULL : memory;
}

/* `namespace` is set as by open_namespace(). */
static struct error *add_segment(struct link *link, int tid, size_t header_size, uint32_t count,
                                 int32_t *id, int *namespace)
{
    size_t slot_size = tracer_slot_size(link->settings);
    *namespace = open_namespace(tid);
    if (!vec_reserve(&link->segments, 1) || !vec_reserve(&link->slots, count))
        return error_no_memory();
    int own = enter_namespace(*namespace);
    if (*namespace >= 0 && own < 0)
        return error_from_errno(errno, "task %d has an IPC namespace of its own; run as root", tid);

    uid_t owner = (uid_t)procfs_number(tid, "Uid", 1, geteuid());
    uint8_t *memory = create_segment(header_size + count * slot_size, owner, id);
    int cause = errno;
    leave_namespace(own);
    if (!memory)
        return error_from_errno(cause, "cannot create System V shared memory for the tracer");
    link->segments.items[link->segments.count++] = memory;
    for (uint32_t i = 0; i < count; i++)
        link->slots.items[link->slots.count++] = (void *)(memory + header_size + i * slot_size);
    return NULL;
}

/* The kernel's list of robust futexes is in our own memory, where the program cannot change it. */
static void *watch(void *context)
{
    struct link *link = context;
    struct tracer_header *header = link->header;
    link->robust_entry.next = &link->robust_list.list;
    link->robust_list.list.next = &link->robust_entry;
    link->robust_list.futex_offset =
        (long)((uintptr_t)&header->recorder - (uintptr_t)&link->robust_entry);
    header->recorder = (uint32_t)gettid();
    syscall(SYS_set_robust_list, &link->robust_list, sizeof(link->robust_list));
    sem_post(&link->has_started);

    for (uint32_t seen = 0; !link->is_closing;) {
        syscall(SYS_futex, &header->signal, FUTEX_WAIT, seen, NULL);
        seen = header->signal;
        eventfd_write(link->event, 1);
    }
    return NULL;
}

static struct error *start_watcher(struct link *link)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK_SIZE);
    sem_init(&link->has_started, 0, 0);
    int cause = pthread_create(&link->watcher, &attributes, watch, link);
    pthread_attr_destroy(&attributes);
    if (cause)
        return error_from_errno(cause, "cannot start a thread to follow the tracer");
    TEMP_FAILURE_RETRY(sem_wait(&link->has_started));
    link->is_open = true;
    return NULL;
}

struct error *link_init(struct link *link, const struct tracer_settings *settings, int tid,
                        uint32_t slot_count, int event)
{
    *link = (struct link){.settings = settings, .event = event};
    TRY(add_segment(link, tid, sizeof(*link->header), slot_count, &link->id, &link->namespace));
    link->header = link->segments.items[0];
    return start_watcher(link);
}

struct tracer_reply link_add_slots(struct link *link, int tid)
{
    struct tracer_reply reply = {.count =
                                     (uint32_t)MIN(2 * link->slots.count, MOST_SLOTS_IN_SEGMENT)};
    int namespace = -1;
    struct error *error = link->segments.count < TRACER_MAX_SEGMENTS
                              ? add_segment(link, tid, 0, reply.count, &reply.id, &namespace)
                              : error_no_memory();
    if (namespace >= 0)
        close(namespace);
    reply.id = error ? -1 : reply.id;
    error_destroy(error);
    return reply;
}

bool link_receive(struct link *link, bool leaves_snapshot, union link_message *copy)
{
    struct tracer_header *header = link->header;
    struct tracer_message *message = &copy->message;
    for (uint64_t head; (head = header->head) != link->tail; header->tail = link->tail) {
        size_t offset = link->tail % TRACER_QUEUE_SIZE;
        size_t most = MIN(head - link->tail, TRACER_QUEUE_SIZE - offset);
        memcpy(message, header->queue + offset, MIN(most, sizeof(*message)));
        size_t size = message->size, padded_size = ROUND_UP(size, sizeof(uint64_t));
        if (!size || padded_size > most || head - link->tail > TRACER_QUEUE_SIZE) {
            link->tail = head; /* the program has written over the queue */
            continue;
        }
        if (leaves_snapshot && message->type == TRACER_SNAPSHOT)
            return false;
        link->tail += padded_size;
        if (message->type == TRACER_PADDING || size < sizeof(*message) ||
            size >= sizeof(copy->bytes) || message->slot >= link->slots.count)
            continue;
        memcpy(message + 1, header->queue + offset + sizeof(*message), size - sizeof(*message));
        copy->bytes[size] = '\0';
        header->tail = link->tail;
        return true;
    }
    return false;
}

void link_reply(struct tracer_slot *slot, const struct tracer_reply *reply)
{
    slot->reply = *reply;
    slot->replies++;
    wake(&slot->wakeups);
}

/* The position is read first. The cursor is then less than a whole log ahead of it. */
uint64_t link_log_head(const struct link *link, const struct tracer_slot *slot)
{
    uint64_t position = slot->position;
    uint64_t ahead = (slot->cursor - slot->log - position) & (link->settings->log_size - 1);
    return (position + ahead) & -sizeof(uint32_t);
}

void link_set_read(struct tracer_slot *slot, uint64_t position)
{
    slot->read = position;
    if (slot->is_waiting)
        wake(&slot->wakeups);
}

bool link_is_mapped(const struct link *link)
{
    struct shmid_ds status;
    int own = enter_namespace(link->namespace);
    bool is_mapped = shmctl(link->id, IPC_STAT, &status) == 0 && status.shm_nattch > 1;
    leave_namespace(own);
    return is_mapped;
}

bool link_is_mapped_by(const struct link *link, int tid)
{
    struct text maps = {0};
    struct perf_mmap map;
    bool is_mapped = false;
    size_t position = 0;
    sysfs_read(&maps, "/proc/%d/maps", tid);
    for (char *line; !is_mapped && (line = lines_next(&maps, &position));) {
        is_mapped = census_parse_map(line, &map) && has_prefix(map.path, "/SYSV") &&
                    map.inode == (uint64_t)link->id;
    }
    text_deinit(&maps);
    return is_mapped;
}

void link_close(struct link *link)
{
    if (!link->is_open)
        return;
    link->is_open = false;
    link->is_closing = true;
    wake(&link->header->signal);
    pthread_join(link->watcher, NULL);
    vec_for_each (slot, &link->slots) {
        if ((*slot)->is_waiting)
            wake(&(*slot)->wakeups);
    }
}

void link_deinit(struct link *link)
{
    link_close(link);
    if (link->namespace >= 0)
        close(link->namespace);
    vec_for_each (segment, &link->segments)
        shmdt(*segment);
    vec_deinit(&link->segments);
    vec_deinit(&link->slots);
}
