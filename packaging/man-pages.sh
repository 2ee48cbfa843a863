#!/bin/sh
# usage: man-pages.sh LOWDOWN VERSION DOCS OUTPUT
set -eu
lowdown=$1 version=$2 docs=$3 output=$4 here=$(dirname "$0")

# The catalogue has a word PAGE:NAME:SECTION:PATH for each page. No two pages share a file name.
catalogue=
for file in "$docs"/*.md "$docs"/*/*.md; do
    path=${file#"$docs"/}
    page=$(basename "$file" .md)
    case $path in
    commands/ptscope.md) entry=ptscope:1 ;;
    */library.md) entry=libptscope:3 ;;
    commands/*) entry=ptscope-$page:1 ;;
    *) entry=ptscope-$page:7 ;;
    esac
    catalogue="$catalogue $page:$entry:$path"
done

for entry in $catalogue; do
    IFS=: read -r page name section path <<END
$entry
END
    folder=$output/man$section
    mkdir -p "$folder"
    text=$(awk -v catalogue="$catalogue" -v name="$name" -v section="$section" \
        -f "$here/man-page.awk" "$docs/$path")
    roff=$(printf '%s\n' "$text" | "$lowdown" -s -Tman --out-no-smarty --parse-no-super \
        --parse-no-autolink --parse-no-intraemph --parse-no-metadata \
        -M "title=$name" -M "section=$section" -M "source=ptscope $version")
    printf '%s\n' "$roff" | sed -f "$here/man-page.sed" >"$folder/$name.$section"
done
