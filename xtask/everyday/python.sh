# What the jobs of pip, uv and Poetry share.

publish() {
    local wheel=greeting-1.0-py3-none-any.whl info=greeting-1.0.dist-info
    mkdir -p simple/greeting $info
    printf 'TEXT = "hello"\ndef main(): print(TEXT)\n' >greeting.py
    printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >$info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
    printf '[console_scripts]\ngreeting = greeting:main\n' >$info/entry_points.txt
    printf '%s,,\n' greeting.py $info/{METADATA,WHEEL,entry_points.txt,RECORD} >$info/RECORD
    python3 -m zipfile -c simple/greeting/$wheel greeting.py $info
    echo "<a href='$wheel#sha256=$(sha256sum <simple/greeting/$wheel | cut -c-64)'>$wheel</a>" \
        >simple/greeting/index.html
}

write_project() {
    echo "machine $NAME login me password secret-token" >~/.netrc
    chmod 600 ~/.netrc
    printf '[project]\nname = "app"\nversion = "1.0"\nrequires-python = ">=3.9"\ndependencies = ["greeting"]\n' \
        >pyproject.toml
    printf 'import greeting, unittest\nclass Test(unittest.TestCase):\n    def test(self): print(greeting.TEXT)\n' \
        >test_app.py
}
