//! An npm registry on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tellin_testkit::Home;

pub(crate) struct Registry {
    url: String,
    /// By path: each package's description, and each tarball.
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

impl Registry {
    /// Starts one, and makes it this user's. `None` where there is no npm.
    pub(crate) fn of(home: &Home) -> Option<Self> {
        if home.command("npm").arg("--version").output().is_err() {
            tellin_testkit::skip("there is no npm");
            return None;
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        fs::write(home.user().join(".npmrc"), format!("registry={url}/\nfetch-retries=0\n"))
            .unwrap();
        let registry = Self { url, files: Arc::default() };
        let files = registry.files.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
                let body = files.lock().unwrap().get(&path.replace("%2f", "/")).cloned();
                let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
                let body = body.unwrap_or_else(|| b"{}".into());
                let head = format!(
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncache-control: no-store\r\n\
                     content-length: {}\r\n\r\n",
                    body.len()
                );
                stream.write_all(&[head.as_bytes(), &body].concat()).ok();
            }
        });
        Some(registry)
    }

    /// It becomes the `latest`.
    pub(crate) fn publish(&self, mut manifest: Value, contents: &[(&str, &str)]) {
        let scratch = tempfile::tempdir().unwrap();
        for (name, text) in contents.iter().chain([&("package.json", &*manifest.to_string())]) {
            let path = scratch.path().join("package").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let tar = Command::new("tar").args(["-czf", "-", "package"]).current_dir(&scratch).output();
        let [name, version] =
            ["name", "version"].map(|it| manifest[it].as_str().unwrap().to_owned());
        let tarball = format!("/{name}/-/{version}.tgz");
        manifest["dist"] = json!({"tarball": format!("{}{tarball}", self.url)});

        let mut files = self.files.lock().unwrap();
        files.insert(tarball, tar.unwrap().stdout);
        let stored = files.entry(format!("/{name}")).or_insert_with(|| b"{}".into());
        let mut package: Value = serde_json::from_slice(stored).unwrap();
        package["versions"][&version] = manifest;
        package["dist-tags"]["latest"] = version.into();
        package["name"] = name.into();
        *stored = package.to_string().into();
    }
}
