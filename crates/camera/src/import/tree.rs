//! YAML, JSON and OpenCV's XML as one kind of tree, whose leaves stay text until their meaning is known.

use std::collections::BTreeMap;

use granit_parser::{Event, Parser};

use super::{Result, number, problem, refuse};

/// The deepest file of any tool has five levels.
const MAX_DEPTH: usize = 32;
const MAX_KEY_BYTES: usize = 256;
/// The parser recurses into tags, and compares each attribute with the others. A calibration has a few dozen of both.
const MAX_XML_PARTS: usize = 1000;

#[derive(Debug)]
pub enum Node {
    Text(String),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

/// So that `cameraMatrix`, `Camera_Matrix` and `camera_matrix` are one key.
pub fn plain(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

impl Node {
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        let map = if let Self::Map(map) = self { Some(map) } else { None };
        map.into_iter().flatten().map(|(key, node)| (key.as_str(), node))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let key = plain(key);
        self.entries().find(|(name, _)| plain(name) == key).map(|(_, node)| node)
    }

    pub fn require(&self, key: &str) -> Result<&Node> {
        self.get(key).ok_or_else(|| problem!("`{key}` is missing; is the file complete?"))
    }

    /// At any depth.
    pub fn find(&self, key: &str) -> Option<&Node> {
        self.get(key).or_else(|| self.entries().find_map(|(_, node)| node.find(key)))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            Self::Text(text) => Some(text.trim().trim_matches('"')).filter(|text| !text.is_empty()),
            _ => None,
        }
    }

    /// Row by row, from a list, a list of rows or `{rows, cols, data}`. `key` is for the message.
    pub fn numbers(&self, key: &str) -> Result<Vec<f64>> {
        match self {
            Self::Text(text) if text == "~" => refuse!("`{key}` is empty, expected numbers"),
            Self::Text(text) => text.split_whitespace().map(|word| number(word, &format!("`{key}`"))).collect(),
            Self::List(items) => Ok(items.iter().map(|item| item.numbers(key)).collect::<Result<Vec<_>>>()?.concat()),
            Self::Map(_) => {
                let Some(data) = self.get("data") else { return refuse!("`{key}` has no `data`, expected a matrix") };
                let numbers = data.numbers(key)?;
                if let (Ok([rows]), Ok([columns])) = (self.array("rows"), self.array("cols"))
                    && rows * columns != numbers.len() as f64
                {
                    return refuse!("`{key}` has {} numbers, expected {rows} rows of {columns}", numbers.len());
                }
                Ok(numbers)
            }
        }
    }

    pub fn array<const N: usize>(&self, key: &str) -> Result<[f64; N]> {
        let numbers = self.require(key)?.numbers(key)?;
        numbers.try_into().map_err(|found: Vec<_>| problem!("`{key}` has {} numbers, expected {N}", found.len()))
    }
}

/// Each document of the file. Tags such as `!!opencv-matrix` say nothing that the keys do not.
pub fn yaml(text: &str) -> Result<Vec<Node>> {
    // OpenCV's first line is not YAML.
    let text = text.replacen("%YAML:", "#YAML:", 1);
    let (mut open, mut items) = (Vec::new(), Vec::new());
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| problem!("it is not valid YAML: {error}"))?;
        let line = span.start.line();
        match event {
            Event::Scalar { value, .. } => items.push(Node::Text(value.into())),
            Event::Alias { .. } => items.push(Node::Text(format!("*alias-on-line-{line}"))),
            Event::SequenceStart { .. } | Event::MappingStart { .. } if open.len() == MAX_DEPTH => {
                return refuse!("line {line} is nested over {MAX_DEPTH} deep, expected a calibration file");
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => open.push(items.len()),
            Event::SequenceEnd { .. } => {
                let list = items.split_off(open.pop().unwrap_or_default());
                items.push(Node::List(list));
            }
            Event::MappingEnd { .. } => {
                let mut children = items.split_off(open.pop().unwrap_or_default()).into_iter();
                let pairs = std::iter::from_fn(|| match (children.next()?, children.next()?) {
                    (Node::Text(key), value) => Some(Ok((key, value))),
                    _ => Some(refuse!("a key before line {line} is a list or a table, expected a name")),
                });
                items.push(map(pairs)?);
            }
            _ => {}
        }
    }
    Ok(items)
}

pub fn xml(text: &str) -> Result<Node> {
    for (mark, parts) in [('<', "tags"), ('=', "attributes")] {
        if text.matches(mark).count() > MAX_XML_PARTS {
            return refuse!("it has over {MAX_XML_PARTS} XML {parts}, expected a calibration file");
        }
    }
    let document = roxmltree::Document::parse(text).map_err(|error| problem!("it is not valid XML: {error}"))?;
    element(document.root_element())
}

fn element(node: roxmltree::Node) -> Result<Node> {
    let children = node.children().filter(roxmltree::Node::is_element);
    match node.first_element_child().map(|child| child.tag_name().name()) {
        None => Ok(Node::Text(node.children().filter(|child| child.is_text()).filter_map(|t| t.text()).collect())),
        Some("_") => children.map(element).collect::<Result<_>>().map(Node::List),
        Some(_) => map(children.map(|child| Ok((child.tag_name().name().into(), element(child)?)))),
    }
}

fn map(pairs: impl Iterator<Item = Result<(String, Node)>>) -> Result<Node> {
    let mut map = BTreeMap::new();
    for pair in pairs {
        let (key, value) = pair?;
        if key.len() > MAX_KEY_BYTES {
            return refuse!("it has a key of {} bytes, expected a name of at most {MAX_KEY_BYTES}", key.len());
        }
        if map.contains_key(&key) {
            return refuse!("`{key}` is there twice; remove the one that is out of date");
        }
        map.insert(key, value);
    }
    Ok(Node::Map(map))
}
