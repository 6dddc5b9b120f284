# Appends the state to the file, in the form that record.rs reads.
__tollrun_status=$?
if [[ ${BASHPID:-$$} == "$$" && -z ${__tollrun_saved-} ]]; then
    __tollrun_saved=1
    builtin unset -v __tollrun_text
    # A limit on the size of files must not kill the shell now.
    builtin trap '' XFSZ
    # Each command has a redirection of its own, so that no trace or DEBUG trap writes to the file.
    {
        builtin printf '%s\0' "${PWD-}" >&9
        builtin pwd -P >&9
        builtin printf '\0' >&9
        builtin declare -px >&9
        builtin declare -p "${!_@}" >&9
        # After an `exit` in a function, those may have been its local values. Each `unset` uncovers the
        # next outer one, so the global value is listed last.
        [[ -z ${FUNCNAME-} ]] || (
            __tollrun_list_globals() {
                builtin shopt -u localvar_unset
                IFS=$' \n'
                for __tollrun_name in $(builtin compgen -e) ${!_@}; do
                    [[ $__tollrun_name != _ && $__tollrun_name != __tollrun* ]] || builtin continue
                    builtin declare -g "$__tollrun_name+="
                    for __tollrun_scope in "${FUNCNAME[@]}" "${FUNCNAME[@]}"; do
                        builtin declare -p "$__tollrun_name" >&9 || builtin break
                        builtin unset -v "$__tollrun_name" || builtin break
                    done
                done
            }
            __tollrun_list_globals
        )
        builtin printf '\0' >&9
        builtin declare -F >&9
        builtin printf '\0' >&9
        builtin declare -f >&9
        builtin printf '\0end' >&9
    } 9>>"${__tollrun_path-}" || builtin :
fi
__tollrun_return() { builtin return "$1"; }
__tollrun_return "$__tollrun_status" && builtin :
