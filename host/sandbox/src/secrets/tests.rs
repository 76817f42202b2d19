use std::fs;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

/// Every secret here is made up. Tokens are put together from it, so that no scanner trips.
const RANDOM: &str = "q7Lm2Zx9Rt4Vb8Nc1Kd6Hs3Wf5Jg0PyA9uE4iO7w";

struct Rig {
    secrets: Secrets,
    folder: TempDir,
}

impl Rig {
    fn new(variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let environment =
            variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self {
            secrets: Secrets::new(folder.path(), None, &environment, &["SHOWN_KEY".into()]),
            folder,
        }
    }

    fn with_env_file(text: &str) -> Self {
        let rig = Self::new(&[]);
        rig.put(".env", text);
        rig
    }

    fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self.secrets.refresh();
    }

    /// With each mask as `<NAME>`.
    fn masked(&self, text: &str) -> String {
        let masked = self.secrets.mask(text);
        assert_eq!(self.secrets.mask(&masked), masked);
        let mut plain = masked.to_string();
        for (range, _) in masks(&masked) {
            let name = masked[range.clone()].split(':').nth(1).unwrap();
            plain = plain.replace(&masked[range], &format!("<{name}>"));
        }
        plain
    }
}

fn private_key() -> String {
    let lines = format!("{RANDOM}+abc/DEF\nabc{}\nAb1d+ef/Gh2i+j==", RANDOM.to_uppercase());
    format!("-----BEGIN {0}-----\n{lines}\n-----END {0}-----\n", "PRIVATE KEY")
}

#[test]
fn a_files_secrets_are_masked_however_it_is_written_and_the_rest_stays() {
    let lines = [
        ("PORT=3000", "PORT=3000"),
        ("MODEL=large-3-5-20241022", "MODEL=large-3-5-20241022"),
        ("AUTH_ENABLED=true", "AUTH_ENABLED=true"),
        ("API_KEY=", "API_KEY="),
        ("KEY_FILE=./keys/a.pem", "KEY_FILE=./keys/a.pem"),
        ("OTHER_KEY=${API_KEY}", "OTHER_KEY=${API_KEY}"),
        ("AUTH_URL=https://example.com/login", "AUTH_URL=https://example.com/login"),
        ("SHOWN_KEY=a1b2c3d4e5f6g7", "SHOWN_KEY=a1b2c3d4e5f6g7"),
        ("export A_TOKEN = abc # note", "export A_TOKEN = <A_TOKEN> # note"),
        ("smtp_pass='two words'", "smtp_pass='<smtp_pass>'"),
        (r#"B_SECRET="a\"b#c""#, r#"B_SECRET="<B_SECRET>""#),
        ("# OLD_KEY=old-value-1", "# OLD_KEY=<OLD_KEY>"),
        ("ANYTHING=9f86d081884c7d65", "ANYTHING=<ANYTHING>"),
        ("URL=mysql://me:p/w@x#1@db/app", "URL=mysql://me:<URL>@db/app"),
        ("C_KEY=\"first line of the key\nsecond line of the key\"", "C_KEY=\"<C_KEY>\n<C_KEY>\""),
    ];
    let file = lines.map(|line| line.0).join("\n");
    let utf16 = ["\u{feff}", &file].concat().encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        [file.clone().into_bytes(), format!("\u{feff}{}", file.replace('\n', "\r\n")).into(), utf16]
    {
        let rig = Rig::new(&[]);
        rig.put("web/.env.Local", saved);
        assert_eq!(rig.masked(&file), lines.map(|line| line.1).join("\n"));
        assert_eq!(rig.masked("got old-value-1, abc"), "got <OLD_KEY>, abc");
    }
}

#[test]
fn a_common_word_is_masked_only_as_the_password() {
    let rig =
        Rig::with_env_file("DB_PASSWORD=postgres\nDB_NAME=shop_db_2\nROOT_PASSWORD=shop_db_2\n");
    for (text, expected) in [
        ("image: postgres, shop_db_2", "image: postgres, shop_db_2"),
        (".env:1:DB_PASSWORD=postgres", ".env:1:DB_PASSWORD=<DB_PASSWORD>"),
        (r#"{"DB_PASSWORD": "postgres"}"#, r#"{"DB_PASSWORD": "<DB_PASSWORD>"}"#),
        ("DB_PASSWORD = postgres_password()", "DB_PASSWORD = postgres_password()"),
        (
            "postgres://postgres:postgres@db/postgres",
            "postgres://postgres:<DB_PASSWORD>@db/postgres",
        ),
    ] {
        assert_eq!(rig.masked(text), expected);
    }
}

#[test]
fn a_password_that_is_no_word_is_masked_by_itself() {
    let rig = Rig::with_env_file("A_PASSWORD=839201746512\nB_PASSWORD=xKqPzmWvRtLs\n");
    assert_eq!(rig.masked("839201746512 xKqPzmWvRtLs"), "<A_PASSWORD> <B_PASSWORD>");
}

#[test]
fn variables_count_by_their_names() {
    let rig = Rig::new(&[
        ("STRIPE_KEY", "made-up-123"),
        ("DATABASE_URL", "postgres://app:pa55-w0rd@db/app"),
        ("PWD", "/some/folder-1"),
        ("SSH_AUTH_SOCK", "/run/agent-1"),
        ("COMMIT", "9f86d081884c7d659a2f"),
    ]);
    let harmless = "/some/folder-1 /run/agent-1 9f86d081884c7d659a2f";
    assert_eq!(
        rig.masked(&format!("made-up-123 pa55-w0rd {harmless}")),
        format!("<STRIPE_KEY> <DATABASE_URL> {harmless}")
    );
}

#[test]
fn shapes_need_no_file() {
    for (text, expected) in [
        (format!("\"a\\nghp_{RANDOM}\""), "\"a\\n<github-token>\""),
        (format!("\x1b[31msk-proj-{RANDOM}."), "\x1b[31m<api-key>."),
        (format!("AKIA{}", RANDOM[..16].to_uppercase()), "<aws-key>"),
        (format!("eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"), "<jwt>"),
        ("redis://:pé@ss@host:1/0".into(), "redis://:<password>@host:1/0"),
        ("jdbc:x://h?user=a&password=b&c".into(), "jdbc:x://h?user=a&password=<password>&c"),
        (
            format!("Authorization: Bearer {RANDOM}\n{RANDOM}"),
            "Authorization: Bearer <token>\n<token>",
        ),
        (format!("+NEW_SECRET={RANDOM}"), "+NEW_SECRET=<NEW_SECRET>"),
    ] {
        assert_eq!(Rig::new(&[]).masked(&text), expected);
    }
    let masked = Rig::new(&[]).masked(&private_key());
    assert_eq!(masked.lines().collect::<Vec<_>>()[1..4], ["<private-key>"; 3]);
    let json = Rig::new(&[]).masked(&private_key().replace('\n', "\\n"));
    assert_eq!(json, masked.replace('\n', "\\n"));
    let diff = format!("@@\n{}", private_key()).replace('\n', "\n+");
    assert_eq!(Rig::new(&[]).masked(&diff).matches("\n+<private-key>").count(), 3);
}

#[test]
fn ordinary_code_is_left_alone() {
    let rig = Rig::new(&[]);
    rig.put(".env.example", "API_KEY=put-your-own-key-here\n");
    rig.put(".env", "DB_PASSWORD=password1");
    for text in [
        "API_KEY=put-your-own-key-here",
        "form.password1_field mypassword1",
        "class=\"sk-circle-with-a-long-name\" task-9f86d081884c7d659a2feaa0c5",
        "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
        "postgres://user:${PASSWORD}@db f\"x://{user}:{password}@db\" x://user:password@db",
        "http://localhost:5173/@vite/client ssh://git@example.com:22/a",
        "SECRET_KEY=os.environ.get(name1) TOKEN=$(cat file-1) connect(a, password=given)",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { read_key() } // -----END ",
        "commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
    ] {
        assert_eq!(rig.masked(text), text);
    }
}

#[test]
fn what_is_left_of_a_secret_after_a_cut_is_masked() {
    let rig = Rig::with_env_file(&format!("A_KEY=production-{RANDOM}"));
    for (text, expected) in [
        ("production".into(), "production"),
        ("production-q7…".into(), "<A_KEY>…"),
        (format!("production-{} cut", &RANDOM[..14]), "<A_KEY> cut"),
        (
            "production-q\n[9 of 99 bytes omitted.]\nE4iO7w".to_owned(),
            "<A_KEY>\n[9 of 99 bytes omitted.]\n<A_KEY>",
        ),
    ] {
        assert_eq!(rig.masked(&text), expected);
    }
}

#[test]
fn files_are_found_at_any_depth_and_time() {
    let rig = Rig::new(&[]);
    for number in 0..200 {
        fs::create_dir_all(rig.folder.path().join(format!("{number}/a"))).unwrap();
    }
    rig.put("199/a/b/prod.env", "A_KEY=value-one-1");
    rig.put("199/a/b/prod.env", "A_KEY=value-two-2");
    rig.put("new/deep/tls.key", private_key());
    assert_eq!(rig.masked("value-one-1 value-two-2"), "<A_KEY> <A_KEY>");
    for line in private_key().lines().filter(|line| !line.starts_with('-')) {
        assert_eq!(rig.masked(line), "<private-key>");
    }

    fs::write(rig.folder.path().join("170/a/.env"), "C_KEY=between-turns-4").unwrap();
    rig.secrets.prepare();
    rig.secrets.refresh();
    assert_eq!(rig.masked("between-turns-4"), "<C_KEY>");

    let deadline = Instant::now() + Duration::from_secs(60);
    rig.put("150/a/.env", "B_KEY=value-three-3");
    while !rig.secrets.mask("value-three-3").contains("B_KEY") {
        assert!(Instant::now() < deadline, "the survey never came by");
        std::thread::yield_now();
    }
}

#[test]
fn a_mask_is_restored_only_into_its_own_file_even_by_a_later_run() {
    let file = "A_KEY=value-one-1\nDB_PASSWORD=postgres\n";
    let rig = Rig::with_env_file(file);
    let masked = rig.secrets.mask(file);
    let later = Secrets::new(rig.folder.path(), None, &Environment::new(), &[]);
    later.refresh();
    assert_eq!(later.restore(&masked, file).unwrap(), file);
    assert_eq!(later.restore(&masked, "other").unwrap_err(), first_mask(&masked).unwrap());
    for garbled in ["[secret:A_KEY]", "[secret:A_KEY:3f]"] {
        assert_eq!(later.restore(garbled, file), Err(garbled));
    }
    assert_eq!(first_mask("a[secret:end] a[secret:-1] [secret:NAME:TAG]"), None);
    assert_eq!(later.restore(&masked, &masked).unwrap(), masked);

    assert!(later.damaged(file, &file.replace("one", "two"), "one").unwrap().contains("A_KEY"));
    assert_eq!(later.damaged(file, "DB_PASSWORD=postgres\n", "A_KEY=value-one-1\n"), None);
}

#[test]
fn one_secret_can_be_revealed() {
    let rig = Rig::with_env_file(&format!("A_KEY=ghp_{RANDOM}\nB_KEY=value-two-2"));
    assert_eq!(rig.secrets.reveal("A_KEY"), Ok(format!("ghp_{RANDOM}")));
    assert_eq!(rig.masked(&format!("ghp_{RANDOM} value-two-2")), format!("ghp_{RANDOM} <B_KEY>"));
    assert_eq!(rig.secrets.reveal("C_KEY"), Err(Vec::new()));

    let urls = "a://b:one@c a://b:two@c";
    rig.masked(urls);
    let masks = rig.secrets.reveal("password").unwrap_err();
    let revealed = rig.secrets.reveal(&masks[0]).unwrap();
    assert!(rig.masked(urls).contains(&revealed) && rig.masked(urls).contains("<password>"));
}

#[test]
fn a_stream_shows_progress_at_once() {
    let mut stream = MaskedStream::new(Rig::with_env_file("A_KEY=value-one-1").secrets);
    for piece in ["waiting", " for test_a.py ", "..", "........", " 50%", "\n"] {
        assert_eq!(stream.push(piece), piece);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_cut_of_a_stream_shows_a_secret_and_masking_can_be_undone(
        parts in prop::collection::vec((0..7usize, "[ \n]|[ \n][a-cé=:@.\\[]{1,4} "), 1..8),
        piece in 1..40usize,
    ) {
        let rig = Rig::with_env_file("A_KEY='Zq8 Zq8 Zq8 Zq8'\nDB_PASSWORD=postgres");
        let secrets = [
            "Zq8 Zq8 Zq8 Zq8".into(),
            "DB_PASSWORD=postgres".into(),
            format!("ghp_{RANDOM}"),
            "https://me:hunter2@host".into(),
            format!("Bearer {RANDOM}"),
            private_key(),
            "plain".into(),
        ];
        let mut text: String = parts.iter().map(|(secret, gap)| format!("{}{gap}", secrets[*secret])).collect();
        text += "end\n";

        let mut stream = MaskedStream::new(rig.secrets.clone());
        let characters: Vec<_> = text.chars().collect();
        let shown: String = characters.chunks(piece).map(|piece| stream.push(&String::from_iter(piece))).collect();
        let masked = rig.secrets.mask(&text);
        for leak in ["Zq8", "postgres", "hunter", &RANDOM[..8], &RANDOM[32..]] {
            prop_assert!(!shown.contains(leak) && !masked.contains(leak), "{} in {}", leak, shown);
        }
        prop_assert!(shown.ends_with("end\n"));
        prop_assert_eq!(rig.secrets.restore(&masked, &text).unwrap(), &text[..]);
    }
}
