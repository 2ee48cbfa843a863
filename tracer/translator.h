/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sets up Valgrind's translator: for blocks as instrument.h needs them, and for speed. */
#ifndef PTSCOPE_TRACER_TRANSLATOR_H
#define PTSCOPE_TRACER_TRANSLATOR_H

void translator_init(void);

#endif
