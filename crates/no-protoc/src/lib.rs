//! The three calls that `etcd-client`'s build script makes of `tonic-prost-build`, which runs `protoc`. Here `protox`
//! parses in its place, so that building Tensmith needs only Rust and a C compiler. The generators are the usual ones.

use proc_macro2::TokenStream;
use std::error::Error;

pub struct Builder;

pub fn configure() -> Builder {
    Builder
}

impl Builder {
    pub fn build_server(self, wanted: bool) -> Self {
        assert!(!wanted, "only clients are generated");
        self
    }

    pub fn compile_protos(self, files: &[&str], includes: &[&str]) -> Result<(), Box<dyn Error>> {
        let parsed = protox::Compiler::new(includes)?.include_imports(true).open_files(files)?.file_descriptor_set();
        Ok(prost_build::Config::new().service_generator(Box::new(Clients)).compile_fds(parsed)?)
    }
}

struct Clients;

impl prost_build::ServiceGenerator for Clients {
    fn generate(&mut self, mut service: prost_build::Service, code: &mut String) {
        let methods = service.methods.drain(..).map(Method).collect();
        let client = tonic_build::CodeGenBuilder::new().generate_client(&Service(service, methods), "super");
        *code += &client.to_string();
    }
}

struct Service(prost_build::Service, Vec<Method>);

impl tonic_build::Service for Service {
    type Comment = String;
    type Method = Method;

    fn name(&self) -> &str {
        &self.0.name
    }

    fn package(&self) -> &str {
        &self.0.package
    }

    fn identifier(&self) -> &str {
        &self.0.proto_name
    }

    fn methods(&self) -> &[Method] {
        &self.1
    }

    fn comment(&self) -> &[String] {
        &[]
    }
}

struct Method(prost_build::Method);

impl tonic_build::Method for Method {
    type Comment = String;

    fn name(&self) -> &str {
        &self.0.name
    }

    fn identifier(&self) -> &str {
        &self.0.proto_name
    }

    fn codec_path(&self) -> &str {
        "tonic_prost::ProstCodec"
    }

    fn client_streaming(&self) -> bool {
        self.0.client_streaming
    }

    fn server_streaming(&self) -> bool {
        self.0.server_streaming
    }

    fn comment(&self) -> &[String] {
        &[]
    }

    fn request_response_name(&self, module: &str, _: bool) -> (TokenStream, TokenStream) {
        let path = |name| format!("{module}::{name}").parse().expect("prost names each type by a Rust path");
        (path(&self.0.input_type), path(&self.0.output_type))
    }
}
