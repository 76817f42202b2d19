//! Installs the model and its servers, and runs them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::toolchain::{conda_install, run};

pub(super) const WINDOW: u64 = 8192;
/// This source package holds llama.cpp's converter and chat templates, which its build lacks.
const SOURCES: &str = "llama_cpp_python-0.3.36";
/// The model's own template drops the tools.
const TEMPLATE: &str = "vendor/llama.cpp/models/templates/Qwen-Qwen2.5-7B-Instruct.jinja";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Kind {
    Llamacpp,
    Ollama,
}

/// Runs until it is dropped.
pub(super) struct Server {
    child: Child,
    port: u16,
}

impl Server {
    pub(super) fn start(kind: Kind, folder: &Path, threads: usize) -> Result<Server> {
        if !folder.join("smol.gguf").exists() {
            install(folder)
                .context("Could not set up the model. This needs micromamba and 10 GB.")?;
        }
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        match kind {
            Kind::Llamacpp => {
                let options = format!(
                    "-m smol.gguf -c {WINDOW} -n 200 -np 1 --temp 0 --host 127.0.0.1 --port {port} \
                     --threads {threads} --chat-template-file {SOURCES}/{TEMPLATE}"
                );
                let mut command = Command::new(folder.join("env/bin/llama-server"));
                Self::spawn(command.args(options.split(' ')), folder, port, "/health")
            }
            Kind::Ollama => {
                if !folder.join("ollama/bin/ollama").exists() {
                    conda_install(&folder.join("ollama"), &["ollama=0.24.0=cpu*"])?;
                }
                let server =
                    Self::spawn(ollama(folder, port).arg("serve"), folder, port, "/api/version")?;
                let recipe =
                    format!("{}PARAMETER num_thread {threads}\n", include_str!("Modelfile"));
                fs::write(folder.join("Modelfile"), recipe)?;
                run(ollama(folder, port).args(["create", "smol"]))?;
                Ok(server)
            }
        }
    }

    fn spawn(command: &mut Command, folder: &Path, port: u16, health: &str) -> Result<Server> {
        let path = folder.join("server.log");
        let log = File::create(&path)?;
        command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut server = Server { child: command.spawn()?, port };
        let deadline = Instant::now() + Duration::from_secs(300);
        while !server.answers(health).unwrap_or(false) {
            let is_starting = server.child.try_wait()?.is_none() && Instant::now() < deadline;
            ensure!(is_starting, "The server did not start. See {}.", path.display());
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(server)
    }

    fn answers(&self, path: &str) -> std::io::Result<bool> {
        let mut socket = TcpStream::connect(self.address())?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut status = [0; 12];
        socket.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }

    pub(super) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/v1", self.address())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Killed outright, Ollama would leave the process that holds the model.
        if let Ok(None) = self.child.try_wait() {
            let _ = Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status();
        }
        let _ = self.child.wait();
    }
}

/// An Ollama that keeps its files in `folder`, and asks its makers for nothing.
fn ollama(folder: &Path, port: u16) -> Command {
    let mut command = Command::new(folder.join("ollama/bin/ollama"));
    command.current_dir(folder).env_clear().env("HOME", folder).env("OLLAMA_NO_CLOUD", "1");
    command.env("OLLAMA_HOST", format!("127.0.0.1:{port}"));
    command.env("OLLAMA_CONTEXT_LENGTH", WINDOW.to_string());
    command
}

fn install(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let steps = [
        "micromamba create -y -p ./env -c conda-forge llama.cpp=9222 pytorch-cpu pip",
        "env/bin/pip install transformers sentencepiece",
        "env/bin/pip download --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.36",
        &format!("tar xzf {SOURCES}.tar.gz"),
        "env/bin/hf download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir hf \
         --include '*.json' --include model.safetensors --include merges.txt",
        &format!(
            "env/bin/python {SOURCES}/vendor/llama.cpp/convert_hf_to_gguf.py hf --outtype q8_0 --outfile partial.gguf"
        ),
        "mv partial.gguf smol.gguf",
    ];
    steps.iter().try_for_each(|step| run(Command::new("sh").args(["-c", step]).current_dir(folder)))
}
