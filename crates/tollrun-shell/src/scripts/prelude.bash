builtin shopt -u extglob
# `bash -c` becomes its last command, but this shell has to stay. So that a server can still be told to
# reload, the shell dies of these signals only if the command that it waits for does.
__tollrun_pass='{ (($? <= 128)) || { builtin trap - @; builtin kill -@ $$; }; } 2>/dev/null'
builtin trap "${__tollrun_pass//@/HUP}" HUP
builtin trap "${__tollrun_pass//@/USR1}" USR1
builtin trap "${__tollrun_pass//@/USR2}" USR2
