#compdef ptscope
# Completion of ptscope for zsh. The program lists its own commands and options.

local program=${~words[1]}
local -i at=2
while (( at < CURRENT )) && [[ $words[at] == -* ]]; do
    [[ $words[at] == --buildid-dir ]] && (( at++ ))
    (( at++ ))
done

local command
(( at < CURRENT )) && command=$words[at]
local -i dashes=${words[(i)--]}
local -a choices

if (( at > CURRENT )); then
    _directories
elif [[ $command == record ]] && (( dashes < CURRENT )); then
    # What follows is another program's command line.
    shift dashes words
    (( CURRENT -= dashes ))
    _normal
elif compset -P 1 '--*='; then
    _files
elif [[ $PREFIX == -* ]]; then
    choices=($($program $command --list-opts 2>/dev/null))
    _describe option choices
elif [[ -z $command || $command == help ]]; then
    choices=($($program --list-cmds 2>/dev/null))
    _describe command choices
else
    _files
fi
