. "$JOBS/java.sh"

version() { gradle --version | sed -n 's/^Gradle //p'; }

publish() { publish_greeting; }

# A daemon would outlive the bare run.
prepare() {
    write_program
    mkdir -p ~/.gradle
    printf 'org.gradle.daemon=false\nindexUrl=%s\nindexPassword=secret-token\n' "$INDEX" >~/.gradle/gradle.properties
    echo 'public class Check { public static void main(String[] a) { System.out.println(App.text()); } }' \
        >src/test/java/Check.java
    echo "rootProject.name = 'app'" >settings.gradle
    cat >build.gradle <<'END'
plugins { id 'java' }
repositories { maven { url = indexUrl; allowInsecureProtocol = true } }
dependencies { implementation 'example:greeting:1.0' }
ext.password = indexPassword
tasks.register('verify', JavaExec) { classpath = sourceSets.test.runtimeClasspath; mainClass = 'Check' }
END
}

first() { gradle -q jar verify; }

again() { rm -r build; gradle -q --offline jar verify; }
