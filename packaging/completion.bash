# Completion of ptscope for bash. The program lists its own commands and options.

_ptscope() {
    local program=${COMP_WORDS[0]/#\~\//$HOME/} typed=${COMP_WORDS[COMP_CWORD]} command='' i
    for ((i = 1; i < COMP_CWORD; i++)); do
        case $command:${COMP_WORDS[i]} in
        :--buildid-dir) ((++i < COMP_CWORD)) || return 0 ;;
        :-*) ;;
        :*) command=${COMP_WORDS[i]} ;;
        record:--)
            # What follows is another program's command line.
            if ((i + 1 == COMP_CWORD)) && [[ $typed != */* ]]; then
                mapfile -t COMPREPLY < <(compgen -c -- "$typed")
            fi
            return 0
            ;;
        esac
    done

    local words
    case $command:$typed in
    *:-*) words=$("$program" ${command:+"$command"} --list-opts 2>/dev/null) ;;
    :* | help:*) words=$("$program" --list-cmds 2>/dev/null) ;;
    *) return 0 ;; # the name of a file
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}

complete -o bashdefault -o default -F _ptscope ptscope
