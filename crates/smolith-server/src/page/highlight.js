// Colours for Python, which serve for JSON too.

const KEYWORDS = `and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda nonlocal not or pass raise return try while with yield True False None true false null`;
const TOKEN_KINDS = {
  comment: /#.*/,
  string: /(?:\b[rbfRBF]{1,2})?(?:"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)/,
  keyword: new RegExp(`\\b(?:${KEYWORDS.split(/\s+/).join("|")})\\b`),
  number: /\b\d[\w.]*/,
  callee: /\b\w+(?=\()/,
};
const TOKEN = new RegExp(Object.values(TOKEN_KINDS).map((kind) => `(${kind.source})`).join("|"), "g");
const MAX_HIGHLIGHTED = 50_000;

function highlight(code) {
  const pieces = [];
  let done = 0;
  for (const match of code.slice(0, MAX_HIGHLIGHTED).matchAll(TOKEN)) {
    const kind = Object.keys(TOKEN_KINDS)[match.slice(1).findIndex(Boolean)];
    pieces.push(code.slice(done, match.index), h(`span.${kind}`, match[0]));
    done = match.index + match[0].length;
  }
  return [...pieces, code.slice(done)];
}

const source = (code) => h("pre.source", highlight(revealed(code)));
