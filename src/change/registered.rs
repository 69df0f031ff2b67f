//! What passes between a schema registry and a format.

/// A schema as a registry has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registered {
    /// `AVRO`, `JSON` or `PROTOBUF`.
    pub language: String,
    pub text: String,
    /// The name and the text of each schema that it refers to, directly or not, each after those that it needs.
    pub references: Vec<(String, String)>,
}
