//! What the command rules decide.
#![cfg(test)]

use futures_util::FutureExt;
use tollrun_gate::{CommandRules, Gate, Proposal, Verdict, Workspace};
use tollrun_policy::Decision::{self, Allow, Ask, Deny};
use tollrun_policy::Policy;
use tollrun_request::Request;

const ALLOW_LIST: &str = "default = 'deny'
    allow = ['git status', 'ls', 'head', 'cd', 'echo', 'find', '[', '[[', 'read', 'printf', 'set', 'declare', 'trap']";
const DENY_LIST: &str = "deny = ['touch', 'rm -rf', 'git reset --hard', 'curl -X POST', 'chmod -R ~', 'git branch -D', 'git commit --amend']\nask = ['git push']";

fn policy(commands: &str) -> Policy {
    Policy::from_toml(&format!("[commands]\n{commands}")).unwrap()
}

/// One text a line, with ⏎ for a line feed.
#[track_caller]
fn check(commands: &str, expected: Decision, texts: &str) {
    let judge = |text: &str| {
        CommandRules::judge(&policy(commands), &Request::shell(text.replace('⏎', "\n")))
    };
    let judged = texts.lines().map(str::trim).map(|text| (text, judge(text)));
    let wrong: Vec<String> = judged
        .filter(|(_, it)| it.decision != expected)
        .map(|(text, it)| format!("{text}  ->  {it}"))
        .collect();
    assert!(wrong.is_empty(), "not {expected}:\n{}", wrong.join("\n"));
}

#[test]
fn harmless_chains_of_allowed_commands_are_allowed() {
    let texts = r#"cd src && ls | head -1
        LC_ALL=C ls 2>&1
        echo 'a; rm b'
        bash -c 'ls'
        /usr/bin/git "status" -s >/dev/null # ; rm x
        (ls; { echo a; }) || ! ls &
        for f in *.rs; do if [ -f "$f" ]; then head "$f"; fi; done
        echo "$(ls "$(echo .)")" `ls` <(ls) ${a:-b} $((1 + 2))
        head <<'END'⏎$(touch x)⏎END
        env -u A TZ=UTC timeout -k 1 5 nice -n3 command ls
        ls | xargs -n1 -I{} head {}
        find . -exec head {} +
        case $1 in a | b) ls ;; *) echo ;; esac
        printf '%s\n' {1..9..2} $! "${x:0:7}" "${PIPESTATUS[@]}"; printf "a $x\n"
        head <<END-OF.IT⏎a⏎END-OF.IT
        set -euo pipefail; eval 'ls'"#;
    check(ALLOW_LIST, Allow, texts);
}

#[test]
fn the_idioms_that_agents_write_are_judged() {
    let texts = r#"export LANG=$(echo C) TZ=${zone}
        [[ -f a && -d b ]] && ls
        [[ -z $a || -n $b && $a == "$b" ]]
        [[ $? -eq 0 ]]
        ls | xargs -0r head; ls | xargs -0rn1 head; ls | xargs -rI{} head {}
        find "$d"; find "$d" -name "$name" -exec head {} +
        P=ls; $P -l; "$P"; echo "$(${P})"
        cd src && c='git status' && $c -s
        i=0; while [ $i -lt 3 ]; do echo $i; i=$((i + 1)); done
        n=1⏎until [[ $n -gt 3 ]]; do n=$(( (n + 1) * $n )); done
        for ((i = 0; i < 3; i++)); do echo $((i * 2)); done"#;
    check(ALLOW_LIST, Allow, texts);
    check(DENY_LIST, Allow, texts);
    check(DENY_LIST, Allow, "export A=$(pwd)\ni=0; while ((i < 3)); do ((i++)); done");
    check(DENY_LIST, Deny, "P=touch; $P x\nc='rm -r'; $c -f x\nd=-exec; find . $d touch {} +");
}

#[test]
fn an_operator_that_is_split_over_lines_is_not_allowed() {
    let texts = r"(\⏎(ls))
        (\⏎\⏎(ls))
        echo $(\⏎(ls))
        echo `(\⏎(ls))`
        ls &\⏎>/dev/null ls
        ls &\⏎& ls
        ls |\⏎| ls
        ls |\⏎& ls
        echo $((1)\⏎)
        (\⏎(1))
        ((1)\⏎) ; ((1))
        case a in a) ls ;\⏎; esac
        case a in a) ls ;\⏎& esac
        head <\⏎(ls)
        ls >\⏎(head)
        ls 2>\⏎&1
        head <\⏎&0";
    check(ALLOW_LIST, Deny, texts);
    check(DENY_LIST, Ask, r"git reset &\⏎>/dev/null --hard");
    check(DENY_LIST, Deny, r"ls &\⏎& touch x");
    let between_operators = r"ls &&\⏎(ls)
        ls |\⏎  head
        ( \⏎(ls))
        echo 'a &\⏎& b'";
    check(ALLOW_LIST, Allow, between_operators);
}

#[test]
fn no_line_continuation_gets_a_denied_text_allowed() {
    // Read as two tokens, a word or an operator of each would make it look harmless.
    let texts = [
        "xin=ls; for xin in touch; do $xin; done",
        "for xin do touch x; done",
        "((ls))",
        "echo $((ls))",
        "git &>/dev/null ls",
        "ls <>ls",
        "ls >>ls",
        "ls >|ls",
        "ls >&ls",
        "head <<-E\n\tE\ntouch x\n-E",
        "head <<E\nls #$(touch x)\nE",
    ];
    for text in texts {
        check(ALLOW_LIST, Deny, &text.replace('\n', "⏎"));
        for at in 0..=text.len() {
            let continued = format!("{}\\⏎{}", &text[..at], &text[at..]).replace('\n', "⏎");
            check(ALLOW_LIST, Deny, &continued);
        }
    }
}

#[test]
fn a_here_document_that_some_bash_reads_differently_is_not_allowed() {
    let texts = "echo $(head <<'EF'⏎E\\⏎F⏎touch x⏎EF⏎)
        echo $(head <<'EF'⏎EF\\⏎⏎touch x⏎EF⏎)
        echo $(head <<'EF'⏎\\⏎E\\⏎F⏎touch x⏎EF⏎)
        echo <(head <<-'EF'⏎a\\⏎\tEF⏎)
        echo $(head <<A⏎Ax⏎) ; touch x⏎A⏎)
        echo $(head <<A <<B⏎A⏎) ; touch x⏎B⏎)
        echo $(head <<E⏎E⏎eval ls; ls ';touch x')
        echo $( (head <<E⏎E⏎); eval ls; ls ';touch x')
        echo $(echo $(head <<E⏎E⏎); eval ls; ls ';touch x')
        echo $(head <<E; eval ls; ls ';touch x'⏎E⏎)
        echo $(head <<E & ls⏎E⏎)
        echo $(head <<E || ls⏎E⏎)
        echo $(head <<A⏎A⏎eval ls; head <<B⏎B⏎)
        head <<-A⏎$(head <<B⏎\tB⏎touch x⏎B⏎)⏎A
        head <<-A⏎`head <<B⏎\tB⏎touch x⏎B⏎`⏎A";
    check(ALLOW_LIST, Deny, texts);
    let texts = "echo $(head <<'EF'⏎RUN a \\⏎  && b⏎EF⏎)
        echo \"$(head <<A⏎a⏎A⏎  )\" \"$(ls; head <<-B ⏎\tb⏎\tB⏎)\"; ls
        echo $(head <<E 2>&1 | head -1⏎a⏎E⏎)
        head <<'PY'⏎\\⏎run \\⏎PYTHONPATH=x \\⏎PY
        head <<A <<B; ls⏎A⏎B⏎echo $(ls)";
    check(ALLOW_LIST, Allow, texts);
}

#[test]
fn text_that_bash_divides_differently_is_not_allowed() {
    let texts = r#"echo "$$("'$(touch x)'")"
        echo "$${"'$(touch x)'"}"
        echo "$$\⏎("'$(touch x)'")"
        ls || head <((ls) # ) ; touch x⏎)
        [[ a =~ ]]|#$(touch x) ]]
        ls='a[$(touch x)]'; time [[ a && ls -eq 1 ]]
        time [[ a =~ x|#$(touch x) ]]
        echo "`echo '"'`"'{,\'}'$(touch x)'
        echo "`echo '$('`"')"{,\'}'$(touch x)'
        echo $(echo $$'\' ');touch x;#'⏎)
        git >&-"" status
        git <& -'' status"#;
    check(ALLOW_LIST, Deny, texts);
    check(ALLOW_LIST, Deny, "ls >\r>(head)");
    let texts = r#"echo "'$$'" "$$.log" $$ "`echo 'a'`" `echo "a"`
        head <( (ls) )
        [[ a =~ b ]] | head
        git 2>&- status <& -"#;
    check(ALLOW_LIST, Allow, texts);
}

#[test]
fn a_value_is_trusted_only_where_it_is_certain() {
    let texts = r#"$P; P=ls
        ls && P=ls; $P
        ls || P=ls && $P
        ls && P=ls || $P
        P=ls & $P
        echo $((1/0)); P=ls⏎$P
        echo $((08)); P=ls;⏎$P
        A=$((1/0)) P=ls⏎$P
        readonly P⏎P=ls⏎$P
        declare -r P⏎P=ls⏎$P
        p=l; ps=touch; "$p\⏎s"
        ls=1; ((ls<<2))⏎touch⏎2
        P=ls && ls & $P
        P=ls | ls; $P
        ls | P=ls; $P
        (P=ls); $P
        echo $(P=ls); $P
        ls &&⏎P=ls⏎$P
        if ls; then P=ls; fi; $P
        if ls; then P=ls; else $P; fi
        case a in a) P=ls ;; b) $P ;; esac
        for a in b; { P=ls; }; $P
        P=ls; P=touch; $P
        P=ls; P+=of; $P
        P=ls; while ls; do $P; read P; done
        P=ls; trap 'P=touch' DEBUG; $P
        P=ls; eval P=touch; $P
        P=ls; . ./file; $P
        P=ls; sh -c '$P'
        P=ls $P
        P='l*'; $P
        P=~/ls; $P
        _=ls; $_
        P=lsxtouch; IFS=x; $P
        i=0; i=$1; echo $((i))
        i=0; a=1; echo $((a$i))
        i=0; read i; [[ $i -eq 1 ]]
        ls && for ((i = 0; i < 1; i++)); do ls; done; echo $((i))
        for ((i = i; ; )); do ls; done
        [[ a || $x ]]
        ! [[ a && $x ]]
        ls || [[ a && $x ]]
        command export LANG=$x
        export LANG={a,$x}
        export LANG+=$x
        find "$a" "$b" {} +"#;
    check(ALLOW_LIST, Deny, texts);
    check(DENY_LIST, Ask, texts);
}

#[test]
fn a_denied_command_is_found_behind_text_that_is_opaque() {
    let texts = r#"$CMD; touch x
        echo $((x)); touch x
        echo ${!x} "a;" && touch x
        f() { touch x; }
        a=(b c); echo $((x))⏎touch x
        echo $((x)) <<E⏎a⏎E⏎sh -c 'touch x'
        ((x)) || (touch x)"#;
    check(DENY_LIST, Deny, &format!("{texts}\necho \u{1}; touch x"));
    let texts = r#"echo $((x)) "; touch x"
        a=(touch x)
        head <<E; echo $((x))⏎touch x⏎E"#;
    check(DENY_LIST, Ask, texts);
    check(DENY_LIST, Ask, &"${;".repeat(80_000));
}

#[test]
fn an_allow_rule_lets_nothing_else_through() {
    let texts = r#"git status && touch x
        echo $(touch x)
        ls⏎touch x
        git statusx
        git -c core.pager=x status
        PATH=. ls
        LD_PRELOAD=x.so ls
        PATH=.; ls
        export PATH=.; ls
        for PATH in .; do ls; done
        read PATH; ls
        ./ls
        ./env ls
        /usr/bin/../../tmp/ls
        $CMD
        echo x > file
        ls >&file
        ls &>/dev/null touch x
        ls {PATH}>/dev/null
        head </dev/tcp/localhost/1
        sudo ls
        find . -exec touch {} \;
        find . $x
        ls | xargs -I{} sh -c 'echo {}'
        echo touch x | sh
        trap 'touch x' EXIT
        head <<END⏎$(touch x)⏎END
        echo ${x:-`touch x`}
        echo ${x#$(touch x)}
        echo "$\⏎(touch x)"
        x='a[$(touch x)]'; echo $((x))
        x='a[$(touch x)]'; echo ${y[x]} ${y:x} ${!x}
        x='a[$(touch x)]'; [[ $x -eq 1 ]]
        [ -v 'a[$(touch x)]' ]
        printf -v 'a[$(touch x)]' y
        read 'a[$(touch x)]'
        declare -i x; echo
        echo {Y..a..3}'$(touch x)'
        timeout 99999999999</dev/null touch ls
        sh -c 'timeout 10</dev/null touch ls'
        find . -exec$! touch {} \;
        [ -v$! 'a[$(touch x)]' ]
        printf $! -v 'a[$(touch x)]' y
        x='-va[$(touch x)'; printf "$x.]" y
        printf %n PATH; ls
        printf -- "a $x" PATH; ls
        find . -fprintf -exec ls -exec touch {} \;
        [[ x == "]]" || ls -eq 'a[$(touch x)]' ]]
        env -i bash -c ls
        env -iu A bash -c ls
        env -u PATH bash -c ls
        set -k; ls PATH=."#;
    check(ALLOW_LIST, Deny, texts);
}

#[test]
fn a_deny_rule_fires_on_any_spelling() {
    let texts = r#"/usr/bin/touch x
        env A=1 touch x
        t\ouch x
        timeout 5 touch x
        ~/bin/"tou"'ch' x
        sudo -u me nohup sh -ec 'ls; touch x'
        ls | xargs touch
        echo "a `touch x`"
        while ls; do x=$(touch x); done
        rm -fr x
        rm x -R -f
        rm --recursive --force x
        git -C dir reset HEAD --har
        curl localhost -X POST
        curl -XPOST localhost
        chmod 777 a ~/ -R
        git push; touch x"#;
    check(DENY_LIST, Deny, texts);
}

#[test]
fn what_might_match_is_asked_about() {
    let texts = r#"git -C dir push
        git --no-pager -c a=b push -f
        $CMD
        git $verb
        rm -r "$file"
        ls | xargs git
        eval "$x"
        env -S 'touch x'
        git push$!
        git $! push
        git "$x/.git" push
        git branch -d old
        git commit -am fix
        source <(echo touch x)
        echo touch x | bash //dev/stdin
        echo touch x | rbash
        unshare touch x
        f() { ls; }"#;
    check(DENY_LIST, Ask, texts);
    check("", Allow, texts);
}

#[test]
fn what_only_looks_like_a_rule_is_left_alone() {
    let texts = r#"git stash push
        git commit -m push
        git log "$range"
        echo touch; command -v touch
        rm -r build
        rm -f *.o src/"$name"
        rm -f -- "$f"
        git commit -m"a thing"
        . ~/.cargo/env; source venv/bin/activate; ls & wait $!
        PATH=. ls >file"#;
    check(DENY_LIST, Allow, texts);
}

#[test]
fn argv_and_the_requests_variables_are_judged_alike() {
    let decide = |commands, request| CommandRules::judge(&policy(commands), &request).decision;
    assert_eq!(decide(ALLOW_LIST, Request::argv(["echo", "$(touch x); y"])), Allow);
    assert_eq!(decide(DENY_LIST, Request::argv(["env", "sh", "-c", "ls; touch x"])), Deny);
    assert_eq!(decide(ALLOW_LIST, Request::argv(["ls"]).with_env("LC_ALL", "C")), Allow);
    assert_eq!(decide(ALLOW_LIST, Request::argv(["ls"]).with_env("BASH_ENV", "x")), Deny);
}

#[test]
fn the_verdict_names_the_part_and_its_rule() {
    let judgement =
        CommandRules::judge(&policy(DENY_LIST), &Request::shell("git push && rm  -fr x 2>&1; ls"));
    assert_eq!(judgement.to_string(), "`rm  -fr x` matches `rm -rf` in commands.deny");
}

#[test]
fn text_past_a_limit_is_refused() {
    let nested = |open: &str, count| format!("{}ls{}", open.repeat(count), ")".repeat(count));
    for text in [
        nested("echo $(", 40),
        nested("( ", 50_000),
        "env ".repeat(40) + "ls",
        "eval ".repeat(40),
        "a".repeat(300_000),
    ] {
        let judgement = CommandRules::judge(&policy(DENY_LIST), &Request::shell(text));
        assert!(
            judgement.decision == Deny && judgement.to_string().contains("is over"),
            "{judgement}"
        );
    }
    check(ALLOW_LIST, Allow, &nested("echo $(", 25));
    check("", Allow, &nested("( ", 40));
}

#[test]
fn nearly_all_that_agents_write_is_analysed() {
    let corpus: Vec<&str> =
        include_str!("corpus.txt").lines().filter(|line| !line.starts_with('#')).collect();
    let is_opaque = |text: &&&str| {
        !CommandRules::judge(&Policy::default(), &Request::shell(text.replace('⏎', "\n"))).analysed
    };
    let opaque: Vec<_> = corpus.iter().filter(is_opaque).collect();
    assert_eq!((corpus.len(), opaque.len()), (200, 3), "{opaque:#?}");
}

fn many_rules() -> Policy {
    (0..80_000).fold(Policy::default(), |policy, number| {
        policy.with_command_rule(Deny, format!("git verb{number}").parse().unwrap())
    })
}

#[test]
fn very_many_rules_are_applied_or_the_text_is_refused() {
    let policy = many_rules();
    let judge = |text: String| CommandRules::judge(&policy, &Request::shell(text));
    let harmless = "git status\n".repeat(3000);
    assert_eq!(judge(harmless.clone()).decision, Allow);
    let denied = judge(harmless + "git -C x verb79999").to_string();
    assert_eq!(denied, "`git -C x verb79999` matches `git verb79999` in commands.deny");

    assert_eq!(judge("git $verb".to_owned()).decision, Ask);
    let refused = judge("git $verb\n".repeat(3000));
    assert!(refused.decision == Deny && refused.to_string().contains("20 million"), "{refused}");
}

#[tokio::test]
async fn a_long_judgement_leaves_the_executor_free() {
    let workspace = tempfile::tempdir().unwrap();
    let directory = Workspace::at(workspace.path()).resolve("").unwrap();
    let proposal = Proposal::new(Request::shell("git $x; git verb7"), many_rules(), directory);
    let mut check = CommandRules.check(&proposal);
    assert!((&mut check).now_or_never().is_none());
    assert!(matches!(check.await.unwrap(), Verdict::Deny(_)));
}
