/* Turns two signals that would end the program without a word into errors. */
#ifndef PTSCOPE_CLI_SIGNALS_H
#define PTSCOPE_CLI_SIGNALS_H

/*
 * SIGXFSZ: a write past the limit on file sizes fails as one to a full disk does.
 * SIGBUS: a mapped file that shrinks, or whose disk fails, gives one line and `status`.
 */
void signals_become_errors(int status);

#endif
