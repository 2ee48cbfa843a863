/* The queue of messages to the recorder, and every wait for it. */
#ifndef PTSCOPE_TRACER_CHANNEL_H
#define PTSCOPE_TRACER_CHANNEL_H

#include "thread.h"

void channel_open(struct tracer_header *header);

/* False once the recorder has let go, has died, or has been waited for too long. */
bool channel_is_open(void);

/*
 * Fills in the message's size and time, and its slot from `thread`. The recorder finds it when it
 * next looks. If the channel has closed, the message may be dropped.
 */
void channel_send(const struct thread *thread, struct tracer_message *message, const void *payload,
                  size_t size);

/* Has the recorder look at the queue soon. */
void channel_wake_recorder(void);

/* Sends a message, and waits for the reply. NULL if the channel has closed. */
const struct tracer_reply *channel_ask(struct thread *thread, struct tracer_message *message,
                                       const void *payload, size_t size);

/* Waits until the thread's log has been read up to the position. False if the channel has closed.
 */
MUST_USE bool channel_wait_for_read(struct thread *thread, uint64_t position);

#endif
