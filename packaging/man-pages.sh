#!/bin/sh
# usage: man-pages.sh LOWDOWN VERSION DOCS OUTPUT
set -eu
lowdown=$1 version=$2 docs=$3 output=$4 here=$(dirname "$0")

# A word PAGE:NAME:SECTION for each page. A command's page has its own name as its title's start.
catalogue=
for file in "$docs"/*.md; do
    page=$(basename "$file" .md)
    case $page:$(head -n 1 "$file") in
    ptscope:*) entry=ptscope:1 ;;
    library:*) entry=libptscope:3 ;;
    "$page:# $page: "*) entry=ptscope-$page:1 ;;
    *) entry=ptscope-$page:7 ;;
    esac
    catalogue="$catalogue $page:$entry"
done

for entry in $catalogue; do
    IFS=: read -r page name section <<END
$entry
END
    folder=$output/man$section
    mkdir -p "$folder"
    text=$(awk -v catalogue="$catalogue" -v name="$name" -v section="$section" \
        -f "$here/man-page.awk" "$docs/$page.md")
    roff=$(printf '%s\n' "$text" | "$lowdown" -s -Tman --out-no-smarty --parse-no-super \
        --parse-no-autolink --parse-no-intraemph --parse-no-metadata \
        -M "title=$name" -M "section=$section" -M "source=ptscope $version")
    printf '%s\n' "$roff" | sed -f "$here/man-page.sed" >"$folder/$name.$section"
done
