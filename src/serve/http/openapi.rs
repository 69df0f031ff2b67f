//! Describes the routes in OpenAPI 3.1. A test keeps schemas/openapi.json equal to it.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::routes;
use crate::serve::view::Problem;

const ABOUT: &str = "A GET needs no token if both the server's address and the request's Host are loopback. \
                     All else but /healthz does. docs/api.md has the rest.";
const REFUSALS: &str = "400: wrong request or configuration. 401: wrong token. 403: not allowed. 404: no such thing. \
                        409: a person must act first. 413: over 1 MiB. 429: busy. 503: a fault that may pass.";

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut shapes, mut paths) = (settings.into_generator(), json!({}));
    let as_json = |schema| json!({"application/json": {"schema": schema}});
    for route in routes::all() {
        let text = || json!({"text/plain": {"schema": {"type": "string"}}});
        let answer = route.answer.map_or_else(text, |shape| as_json(shape(&mut shapes)));
        let in_path = route.path.split(['{', '}']).skip(1).step_by(2);
        let mut parameters = Vec::from_iter(
            in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})),
        );
        let query = route.query.map(|shape| shape(&mut shapes).to_value()).unwrap_or_default();
        let in_query = query["properties"].as_object().into_iter().flatten();
        parameters.extend(in_query.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})));
        let mut operation = json!({
            "operationId": route.id,
            "summary": route.summary,
            "parameters": parameters,
            "security": if route.method.is_safe() { json!([{}, {"token": []}]) } else { json!([{"token": []}]) },
            "responses": {
                route.status.to_string(): {"description": "Done", "content": answer},
                "default": {"$ref": "#/components/responses/Refusal"},
            },
        });
        if let Some(shape) = route.body {
            operation["requestBody"] = json!({"content": as_json(shape(&mut shapes))});
        }
        paths[route.path][route.method.as_str().to_lowercase()] = operation;
    }
    let refusal = json!({"description": REFUSALS, "content": as_json(shapes.subschema_for::<Problem>())});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "logwake", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT},
        "paths": paths,
        "components": {
            "schemas": shapes.take_definitions(true),
            "responses": {"Refusal": refusal},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
