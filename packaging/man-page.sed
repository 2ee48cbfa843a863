# Finishes lowdown's roff.

# A terminal has no font for code, and an option must keep its plain dashes.
s/\\fC/\\fB/g
/^\./!s/-/\\-/g

# Nothing is hyphenated or stretched.
/^\.TH/a\
.nr HY 0\
.nh\
.ad l

# A heading takes one line, and an example is indented.
/^\.S[HS]$/{
N
s/\n/ /
}
/^\.EX$/i\
.RS 4
/^\.EE$/a\
.RE
