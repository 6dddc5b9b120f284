//! The same URL, variables and files go to tollrun and to psql, which stands for libpq.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::Fleet;
use crate::servers::{PASSWORD, Postgres};

const RULES: &str = "
    hostssl all tls_only 127.0.0.1/32 scram-sha-256
    hostnossl all plain_only 127.0.0.1/32 scram-sha-256
    hostssl all by_cert 127.0.0.1/32 cert
    host all tollrun,escaped 127.0.0.1/32 scram-sha-256
";
const CERTIFICATES: &str = r"
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    for name in ca other; do
        openssl req -x509 $key -subj /CN=$name -addext subjectAltName=DNS:db.test \
            -keyout $name.key -out $name.crt
    done
    openssl req -x509 $key -CA ca.crt -CAkey ca.key -subj /CN=server -keyout server.key \
        -addext subjectAltName=DNS:db.test -addext basicConstraints=CA:false -out server.crt
    openssl req $key -subj /CN=by_cert -keyout client.key |
        openssl x509 -req -CA ca.crt -CAkey ca.key -out client.crt
    openssl pkey -in client.key -aes128 -passout pass:word -out locked.key
    cp client.key open.key; chmod 644 open.key; chmod 600 locked.key
    printf '[ca]\ndefault_ca=it\n[it]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' >ca.cnf
    : >index; echo 01 >number
    ca='openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -crldays 2'
    $ca -gencrl -out empty.crl; $ca -revoke server.crt; $ca -gencrl -out revoked.crl
";

struct Setting {
    postgres: Postgres,
    fleet: Fleet,
}

#[derive(Clone, Copy)]
enum Expected {
    BothConnect,
    /// With these words in tollrun's complaint.
    BothRefuse(&'static str),
    OnlyLibpqConnects(&'static str),
}
use Expected::{BothConnect, BothRefuse, OnlyLibpqConnects};

impl Setting {
    /// The server's certificate is for `db.test`. The client's files are in the workspace.
    fn new() -> Self {
        let it = Self { postgres: Postgres::new(), fleet: Fleet::default() };
        let made = it.fleet.command("sh").args(["-ec", CERTIFICATES]).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        for role in ["tls_only", "plain_only", "by_cert"] {
            it.postgres.sql(&format!("CREATE USER {role} SUPERUSER PASSWORD '{PASSWORD}'"));
        }
        it.postgres.sql(r"CREATE USER escaped SUPERUSER PASSWORD 'a:b\c'");
        it.postgres.sql("ALTER SYSTEM SET ssl_ca_file = 'ca.crt'");
        it.postgres.scratch.write("data/ca.crt", it.fleet.file("ca.crt"));
        it.postgres.scratch.write("data/pg_hba.conf", RULES);
        it.serve("server");
        it
    }

    fn serve(&self, name: &str) {
        for kind in ["crt", "key"] {
            let content = self.fleet.file(&format!("{name}.{kind}"));
            fs::write(self.postgres.scratch.path(&format!("data/server.{kind}")), content).unwrap();
        }
        assert!(self.postgres.stop());
        self.postgres.start();
    }

    fn write(&self, path: &str, content: &str, mode: u32) {
        self.fleet.scratch.write(path, content);
        fs::set_permissions(self.fleet.scratch.path(path), Permissions::from_mode(mode)).unwrap();
    }

    /// `variables` are `NAME=value` words. Whatever its name, a host is the test's own server.
    #[track_caller]
    fn check(&self, url: &str, variables: &str, expected: Expected) {
        let ((login, query), port) = (url.split_once('?').unwrap_or((url, "")), self.postgres.port);
        let server = match login.rsplit('@').next() {
            Some("127.0.0.1") => format!(":{port}?application_name=local"),
            Some("") => format!("?hostaddr=127.0.0.1&port={port}"),
            _ => format!(":{port}?hostaddr=127.0.0.1"),
        };
        let url = format!("postgres://{login}{server}&{query}");
        let variables = format!("PGDATABASE=postgres {variables}");
        let variables = || variables.split(' ').filter_map(|word| word.split_once('='));
        let mut psql = self.fleet.command("psql");
        let libpq = psql.args(["-Xwc", "SELECT", &url]).envs(variables()).output().unwrap();
        let mut list = self.fleet.host("one", &["list", "--ledger", &url]);
        let ours = list.envs(variables()).output().unwrap();

        let (connects, sign) = match expected {
            BothConnect => ([true, true], ""),
            BothRefuse(sign) => ([false, false], sign),
            OnlyLibpqConnects(sign) => ([true, false], sign),
        };
        let said = String::from_utf8_lossy(&ours.stderr);
        assert!(
            [libpq.status.success(), ours.status.success()] == connects
                && said.contains(sign)
                && !said.contains(PASSWORD),
            "{url}\nlibpq: {libpq:?}\nours: {said}"
        );
    }
}

#[test]
fn each_sslmode_encrypts_and_verifies_as_much_as_libpq_or_more() {
    let setting = Setting::new();
    let (ca, other) = ("PGSSLROOTCERT=ca.crt", "PGSSLROOTCERT=other.crt");
    let check = |url: &str, variables: &str, expected| {
        setting.check(url, &format!("PGPASSWORD={PASSWORD} {variables}"), expected);
    };
    for (url, variables, expected) in [
        ("tls_only@wrong.test?sslmode=verify-ca", ca, BothConnect),
        ("tls_only@wrong.test?sslmode=verify-ca", other, BothRefuse("certificate")),
        ("tls_only@db.test?sslmode=verify-ca", "", BothRefuse("certificate")),
        ("tls_only@db.test?sslmode=verify-full", ca, BothConnect),
        ("tls_only@wrong.test?sslmode=verify-full", ca, BothRefuse("not valid for name")),
        ("tls_only@db.test?sslmode=verify-full&sslrootcert=ca.crt", other, BothConnect),
        ("tls_only@db.test?sslmode=verify-full&sslcrl=empty.crl", ca, BothConnect),
        ("tls_only@db.test?sslmode=verify-ca&sslcrl=revoked.crl", ca, BothRefuse("evoked")),
        ("tls_only@db.test?sslmode=require&channel_binding=require", ca, BothConnect),
        ("tls_only@db.test?sslmode=require&ssl_max_protocol_version=TLSv1.2", ca, BothConnect),
        ("tls_only@db.test?sslmode=require", "", OnlyLibpqConnects("certificate")),
        ("plain_only@db.test?sslmode=require", ca, BothRefuse("pg_hba.conf")),
        ("tls_only@db.test?sslmode=prefer", "", BothConnect),
        ("plain_only@db.test?sslmode=prefer", "", BothConnect),
        ("tollrun@db.test?sslmode=prefer", other, OnlyLibpqConnects("certificate")),
        ("tls_only@db.test?sslmode=allow", "", BothConnect),
        ("plain_only@db.test?sslmode=allow", "", BothConnect),
        ("tls_only@db.test", "PGSSLMODE=disable", BothRefuse("pg_hba.conf")),
        ("plain_only@db.test?sslmode=disable", "PGSSLMODE=require", BothConnect),
        ("plain_only@db.test", ca, OnlyLibpqConnects("pg_hba.conf")),
        ("tls_only@127.0.0.1", "", BothConnect),
        ("tollrun@db.test", "PGGSSENCMODE=require", BothRefuse("PGGSSENCMODE")),
    ] {
        check(url, variables, expected);
    }

    setting.write("home/.postgresql/root.crt", &setting.fleet.file("other.crt"), 0o644);
    check("tls_only@db.test?sslmode=verify-full", "", BothRefuse("certificate"));
    // This certificate is its own authority.
    setting.serve("other");
    check("tls_only@db.test?sslmode=verify-full", "", BothConnect);
    check("tls_only@wrong.test?sslmode=verify-full", "", BothRefuse("not valid for name"));
    check("tls_only@db.test?sslmode=verify-ca", ca, BothRefuse("certificate"));
}

#[test]
fn a_client_certificate_logs_in() {
    let setting = Setting::new();
    let url = "by_cert@db.test?sslmode=verify-full&sslrootcert=ca.crt";
    for (more, variables, expected) in [
        ("&sslcert=client.crt&sslkey=client.key", "PGSSLKEY=other.key", BothConnect),
        ("", "PGSSLCERT=client.crt PGSSLKEY=client.key", BothConnect),
        ("", "", BothRefuse("client certificate")),
        ("&sslcert=client.crt", "", BothRefuse("sslkey")),
        ("&sslcert=client.crt&sslkey=open.key", "", BothRefuse("chmod 600")),
        ("&sslcert=server.crt&sslkey=other.key", "", BothRefuse("does not belong")),
        (
            "&sslcert=client.crt&sslkey=locked.key&sslpassword=word",
            "",
            OnlyLibpqConnects("decrypt"),
        ),
    ] {
        setting.check(&format!("{url}{more}"), variables, expected);
    }
    setting.write("home/.postgresql/postgresql.crt", &setting.fleet.file("client.crt"), 0o644);
    setting.write("home/.postgresql/postgresql.key", &setting.fleet.file("client.key"), 0o600);
    setting.check(url, "", BothConnect);
}

#[test]
fn the_password_comes_from_the_url_the_service_the_variable_or_the_file() {
    let setting = Setting::new();
    let port = setting.postgres.port;
    let passwords = format!(
        "# mine\r\n*:*:other:*:wrong\r\ndb.test:{port}:*:escaped:a\\:b\\\\c\r\n\
         db.test:*:postgres:tollrun:{PASSWORD}\r\n*:*:*:*:wrong\r\n"
    );
    setting.write("home/.pgpass", &passwords, 0o600);
    setting.write("workspace/private", &format!("*:*:*:*:{PASSWORD}"), 0o400);
    setting.write("workspace/open", &format!("*:*:*:*:{PASSWORD}"), 0o640);
    let service =
        format!("[runs]\nhost=named.test\nuser=tollrun\npassword={PASSWORD}\n[b]\nuser=b");
    setting.write("home/.pg_service.conf", &service, 0o600);
    let wrong = BothRefuse("password authentication failed");
    for (url, variables, expected) in [
        ("escaped@db.test", "", BothConnect),
        ("", "PGHOST=db.test PGUSER=tollrun", BothConnect),
        ("tollrun@other.test", "", wrong),
        ("tollrun@db.test", "PGPASSWORD=wrong", wrong),
        (&format!("tollrun:{PASSWORD}@other.test"), "PGPASSWORD=wrong PGUSER=b", BothConnect),
        ("tollrun@other.test", "PGPASSFILE=private", BothConnect),
        ("tollrun@other.test?passfile=private", "PGPASSFILE=open", BothConnect),
        ("tollrun@other.test?passfile=open", "", BothRefuse("chmod 600")),
        ("", "PGSERVICE=runs PGPASSWORD=wrong PGUSER=b", BothConnect),
        ("escaped@?service=runs", "", wrong),
    ] {
        setting.check(url, &format!("PGSSLMODE=disable {variables}"), expected);
    }
}
