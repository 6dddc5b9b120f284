version() { bundle --version | grep -o '[0-9][0-9.]*'; }

publish() {
    mkdir gems info lib
    echo 'GREETING = "hello"' >lib/greeting.rb
    echo 'Gem::Specification.new("greeting", "1.0") { |it| it.summary = "A greeting"; it.authors = ["tollrun"]
        it.files = ["lib/greeting.rb"] }' >greeting.gemspec
    gem build -q greeting.gemspec -o gems/greeting-1.0.gem
    printf -- '---\n1.0 |checksum:%s\n' "$(sha256sum <gems/greeting-1.0.gem | cut -c-64)" >info/greeting
    printf -- '---\ngreeting 1.0 %s\n' "$(md5sum <info/greeting | cut -c-32)" >versions
}

prepare() {
    bundle config set --global path vendor/bundle
    bundle config set --global global_gem_cache true
    bundle config set --global "$NAME" me:secret-token
    printf 'source "%s"\ngem "greeting"\n' "$INDEX" >Gemfile
    printf 'require "greeting"\nputs GREETING\n' >test.rb
}

first() { bundle cache >&2; bundle exec ruby test.rb; }

again() { rm -r vendor/bundle; bundle install --local >&2; bundle exec ruby test.rb; }
