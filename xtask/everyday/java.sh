# What the jobs of Maven and Gradle share.

publish_greeting() {
    mkdir -p example/greeting/1.0
    echo 'package example; public class Greeting { public static String text() { return "hello"; } }' >Greeting.java
    javac -d classes Greeting.java
    jar cf example/greeting/1.0/greeting-1.0.jar -C classes .
    echo '<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>
        <artifactId>greeting</artifactId><version>1.0</version></project>' >example/greeting/1.0/greeting-1.0.pom
}

write_program() {
    mkdir -p src/{main,test}/java
    echo 'public class App { static String text() { return example.Greeting.text(); } }' >src/main/java/App.java
}
