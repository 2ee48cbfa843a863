# Rewrites a page of docs/ as the Markdown of a man page: with NAME and SYNOPSIS, references in
# place of links, and lists in place of tables, which a narrow terminal would ruin.

BEGIN {
    for (i = split(catalogue, entries, " "); i > 0; i--) {
        split(entries[i], parts, ":")
        reference[parts[1] ".md"] = "**" parts[2] "**(" parts[3] ")"
    }
}

function replace_links(text,    done, link, label, page) {
    while (match(text, /!?\[[^][]*\]\([^() ]*\)/)) {
        done = done substr(text, 1, RSTART - 1)
        link = substr(text, RSTART, RLENGTH)
        text = substr(text, RSTART + RLENGTH)
        label = page = link
        gsub(/^!?\[|\]\(.*/, "", label)
        gsub(/.*\]\(|(#.*)?\)$/, "", page)
        sub(/^(\.\.\/)?([a-z]+\/)?/, "", page)
        if (gsub(/`/, "`", done) % 2)
            done = done link
        else if (!(page in reference))
            done = done label
        else if (label == page || label ".md" == page || label == "`" substr(page, 1, length(page) - 3) "`")
            done = done reference[page]
        else
            done = done label " (see " reference[page] ")"
    }
    return done text
}

function split_row(row, cells,    count, i) {
    gsub(/\\\|/, SUBSEP, row)
    gsub(/^\| *| *\| *$/, "", row)
    count = split(row, cells, / *\| */)
    for (i = 1; i <= count; i++)
        gsub(SUBSEP, "|", cells[i])
    return count
}

function print_row(row,    cells, count, i, text) {
    count = split_row(replace_links(row), cells)
    for (i = 2; i <= count; i++) {
        if (cells[i] != "")
            text = text (text ? "  \n    " : "") (count > 2 && heads[i] ? heads[i] ": " : "") cells[i]
    }
    printf "%s\n: %s\n\n", cells[1] == "" ? "-" : cells[1], text ? text : "-"
}

NR == 1 {
    sub(section == 1 ? "^# [^:]*: " : "^# ", "")
    print "# NAME\n\n" name " - " $0 "\n\n# " (section == 1 ? "SYNOPSIS" : "DESCRIPTION")
    in_synopsis = section == 1
    next
}
in_synopsis && NR > 3 && $0 == "" {
    print "\n# DESCRIPTION"
    in_synopsis = 0
}
/^```/ { is_fenced = !is_fenced }
is_fenced || /^(    |```)/ { print; next }
/^\|/ {
    if (++rows == 1)
        split_row($0, heads)
    else if (rows > 2)
        print_row($0)
    next
}
{ rows = 0 }
/^## / { print "# " toupper(substr($0, 4)); next }
/^###/ { print substr($0, 2); next }
{
    while (/\[[^]`]*$/ && (getline rest) > 0) # a link may span lines
        $0 = $0 " " rest
    print replace_links($0)
}

END {
    if (name != "ptscope")
        print "\n# SEE ALSO\n\n" reference["ptscope.md"]
}
