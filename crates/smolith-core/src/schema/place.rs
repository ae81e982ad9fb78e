//! What a schema allows at one place in a value, as far as that helps to convert it. The validator has the last word.

use std::collections::HashMap;

use crate::Json;

/// A set of JSON's types.
pub type Kinds = u8;
pub const NULL: Kinds = 1;
pub const BOOLEAN: Kinds = 2;
pub const INTEGER: Kinds = 4;
pub const FRACTION: Kinds = 8;
pub const STRING: Kinds = 16;
pub const ARRAY: Kinds = 32;
pub const OBJECT: Kinds = 64;
const ALL: Kinds = 127;

const NAMES: [(&str, Kinds); 7] = [
    ("number", INTEGER | FRACTION),
    ("integer", INTEGER),
    ("string", STRING),
    ("boolean", BOOLEAN),
    ("array", ARRAY),
    ("object", OBJECT),
    ("null", NULL),
];
/// The keywords that narrow a type, other than those that hold further schemas for the same place.
const NARROWING: &str = "enum const minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength \
    pattern items prefixItems minItems maxItems contains properties required additionalProperties patternProperties \
    propertyNames minProperties maxProperties not if dependentRequired dependentSchemas dependencies uniqueItems \
    unevaluatedItems unevaluatedProperties $dynamicRef";
const MAX_REFERENCES: usize = 100;

pub struct Place<'a> {
    root: &'a Json,
    /// Every schema that may apply here.
    schemas: Vec<&'a Json>,
    allowed: Kinds,
    /// The types of which any value will do.
    open: Kinds,
}

impl<'a> Place<'a> {
    /// A place where one of `choices` applies. With none, anything goes.
    pub fn new(root: &'a Json, choices: &[&'a Json]) -> Self {
        let mut place = Self { root, schemas: Vec::new(), allowed: ALL, open: ALL };
        if !choices.is_empty() {
            (place.allowed, place.open) = place.either(choices.iter().copied(), &mut HashMap::new(), 0);
        }
        place
    }

    pub fn allows(&self, kinds: Kinds) -> bool {
        self.allowed & kinds != 0
    }

    pub fn allows_any(&self, kinds: Kinds) -> bool {
        self.open & kinds == kinds
    }

    /// Whether the schema says nothing here, or has no place here at all, which the validator words better.
    pub fn is_free(&self) -> bool {
        self.open == ALL || self.allowed == 0
    }

    pub fn has_format(&self, format: &str) -> bool {
        self.schemas.iter().any(|schema| schema["format"] == format)
    }

    /// The types that are allowed, in words.
    pub fn wanted(&self) -> String {
        let mut left = self.allowed;
        let named = NAMES.iter().filter(|(_, kinds)| {
            let is_allowed = left & kinds == *kinds;
            left &= if is_allowed { !kinds } else { ALL };
            is_allowed
        });
        let named: Vec<_> = named.map(|(name, _)| *name).collect();
        if named.is_empty() { "number".to_owned() } else { named.join(" or ") }
    }

    /// How many of an array's first items have schemas of their own.
    pub fn fixed_items(&self) -> usize {
        self.schemas.iter().filter_map(|schema| prefix_of(schema)).map(Vec::len).max().unwrap_or(0)
    }

    pub fn item(&self, at: usize) -> Self {
        self.inside(ARRAY, |schema, found| {
            let rest = schema.get("items").filter(|items| !items.is_array());
            found.extend(prefix_of(schema).and_then(|prefix| prefix.get(at)).or(rest));
        })
    }

    pub fn field(&self, name: &str) -> Self {
        self.inside(OBJECT, |schema, found| match schema["properties"].get(name) {
            Some(own) => found.push(own),
            None => {
                found.extend(
                    schema["patternProperties"].as_object().into_iter().flat_map(|rules| rules.values()),
                );
                found.extend(schema.get("additionalProperties"));
            }
        })
    }

    fn inside(&self, kind: Kinds, find: impl Fn(&'a Json, &mut Vec<&'a Json>)) -> Self {
        let mut found = Vec::new();
        if !self.allows_any(kind) {
            self.schemas.iter().for_each(|schema| find(schema, &mut found));
        }
        Self::new(self.root, &found)
    }

    fn either(
        &mut self,
        choices: impl Iterator<Item = &'a Json>,
        seen: &mut Seen,
        depth: usize,
    ) -> (Kinds, Kinds) {
        choices.map(|choice| self.visit(choice, seen, depth)).fold((0, 0), |a, b| (a.0 | b.0, a.1 | b.1))
    }

    /// The types that `schema` allows, and those of which it allows any value. Each schema is visited once.
    fn visit(&mut self, schema: &'a Json, seen: &mut Seen, depth: usize) -> (Kinds, Kinds) {
        const UNKNOWN: (Kinds, Kinds) = (ALL, 0);
        let Some(keywords) = schema.as_object() else {
            return if *schema == false { (0, 0) } else { (ALL, ALL) };
        };
        if let Some(known) =
            seen.get(&std::ptr::from_ref(schema)).or((depth > MAX_REFERENCES).then_some(&UNKNOWN))
        {
            return *known;
        }
        seen.insert(schema, UNKNOWN);
        self.schemas.push(schema);

        let (mut allowed, mut open) = (ALL, ALL);
        for (keyword, rule) in keywords {
            let listed = || rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice).iter();
            let (kinds, open_kinds) = match keyword.as_str() {
                "type" => {
                    let named = NAMES.iter().filter(|(name, _)| listed().any(|listed| listed == name));
                    (named.fold(0, |all, (_, kinds)| all | kinds), ALL)
                }
                "enum" => (listed().fold(0, |all, choice| all | kind_of(choice)), 0),
                "const" => (kind_of(rule), 0),
                "$ref" => match rule.as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?)) {
                    Some(target) => self.visit(target, seen, depth + 1),
                    None => UNKNOWN,
                },
                "anyOf" | "oneOf" => self.either(listed(), seen, depth + 1),
                "allOf" => {
                    let each = listed().map(|part| self.visit(part, seen, depth + 1));
                    each.fold((ALL, ALL), |a, b| (a.0 & b.0, a.1 & b.1))
                }
                "items" | "additionalProperties"
                    if *rule == true || rule.as_object().is_some_and(|rule| rule.is_empty()) =>
                {
                    (ALL, ALL)
                }
                keyword => {
                    (ALL, if NARROWING.split_whitespace().any(|known| known == keyword) { 0 } else { ALL })
                }
            };
            (allowed, open) = (allowed & kinds, open & kinds & open_kinds);
        }
        seen.insert(schema, (allowed, open));
        (allowed, open)
    }
}

type Seen = HashMap<*const Json, (Kinds, Kinds)>;

fn prefix_of(schema: &Json) -> Option<&Vec<Json>> {
    schema["prefixItems"].as_array().or(schema["items"].as_array())
}

pub fn kind_of(json: &Json) -> Kinds {
    match json {
        Json::Null => NULL,
        Json::Bool(_) => BOOLEAN,
        Json::Number(number) if number.is_f64() => FRACTION,
        Json::Number(_) => INTEGER,
        Json::String(_) => STRING,
        Json::Array(_) => ARRAY,
        Json::Object(_) => OBJECT,
    }
}
