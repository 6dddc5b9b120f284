{
    { builtin local __tollrun_options=$- __tollrun_out __tollrun_signal __tollrun_code=0; builtin set +x; } >/dev/null 2>&1
    if [[ $# == 0 || $1 == -p ]]; then
        # A listing shows only the text's own traps.
        __tollrun_out=$(builtin trap "$@") || __tollrun_code=$?
        __tollrun_out=${__tollrun_out:+$__tollrun_out$'\n'}
        __tollrun_out=${__tollrun_out/"trap -- '$__tollrun_hook' EXIT"$'\n'/}
        for __tollrun_signal in HUP USR1 USR2; do
            __tollrun_signal="trap -- '${__tollrun_pass//@/$__tollrun_signal}' SIG$__tollrun_signal"
            __tollrun_out=${__tollrun_out/"$__tollrun_signal"$'\n'/}
        done
        builtin printf %s "${__tollrun_out/"$__tollrun_hook"/}"
    else
        builtin trap "$@" || __tollrun_code=$?
        [[ $1 == -- ]] && builtin shift
        for __tollrun_out in "${@:2}"; do
            case $1,$__tollrun_out in
            # Bash would bring these three back when this function returns, unless they are set.
            -,ERR | -,DEBUG | -,RETURN) builtin trap '' "$__tollrun_out" ;;
            # This function's own return is not the one that is meant.
            *,RETURN)
                builtin printf -v __tollrun_out '{ builtin trap -- %q RETURN; } 2>/dev/null' "$1"
                builtin trap -- "$__tollrun_out" RETURN
                ;;
            esac
        done
        if [[ ${BASHPID:-$$} == "$$" ]]; then
            __tollrun_out=$(builtin trap -p EXIT)
            builtin eval "builtin set -- $__tollrun_out"
            [[ ${3-} == "$__tollrun_hook"* ]] || builtin trap -- "$__tollrun_hook${3-}" EXIT
        fi
    fi
    {
        [[ $__tollrun_options != *x* ]] || builtin set -x
        builtin return "$__tollrun_code"
    } >/dev/null 2>&1
}
