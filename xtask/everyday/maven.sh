. "$JOBS/java.sh"

version() { mvn -B --version | sed -n '1s/.*Maven \([0-9.]*\).*/\1/p'; }

publish() { publish_greeting; ln -s /usr/share/maven-repo/* .; }

plugin() {
    local versions=/usr/share/maven-repo/org/apache/maven/plugins/maven-$1-plugin
    echo "<plugin><artifactId>maven-$1-plugin</artifactId>
        <version>$(find "$versions"/* -maxdepth 0 -printf '%f\n' | sort -V | tail -1)</version></plugin>"
}

prepare() {
    write_program
    mkdir -p ~/.m2
    echo "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>$INDEX</url></mirror></mirrors>
        <servers><server><id>own</id><username>me</username><password>secret-token</password></server></servers>
        </settings>" >~/.m2/settings.xml
    echo 'public class AppTest { @org.junit.Test public void runs() { System.out.println(App.text()); } }' \
        >src/test/java/AppTest.java
    echo "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>app</artifactId>
        <version>1.0</version><properties><maven.compiler.release>11</maven.compiler.release></properties>
        <dependencies>
        <dependency><groupId>example</groupId><artifactId>greeting</artifactId><version>1.0</version></dependency>
        <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
        </dependencies><build><plugins>$(plugin compiler; plugin resources; plugin surefire)</plugins></build>
        </project>" >pom.xml
}

first() { mvn -B -q -Dstyle.color=never test ; }

again() { rm -r target; mvn -B -q -Dstyle.color=never --offline test ; }
