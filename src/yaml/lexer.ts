import { Lexer } from 'yaml';

type Step = () => Generator<string, unknown>;

/** Private members of the yaml library's lexer. Because we use them, yaml is pinned to a minor version. */
interface LexerInsides {
  indentNext: number;
  parseFlowCollection: Step;
  parseQuotedScalar: Step;
}

/**
 * A lexer that, like kubectl, lets the lines inside brackets or quotes have any indentation.
 * The specification forbids that, and the library has no option for it, but rendered charts rely on it.
 */
export function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const insides = lexer as unknown as LexerInsides;
  for (const name of ['parseFlowCollection', 'parseQuotedScalar'] as const) {
    const step = insides[name].bind(lexer);
    insides[name] = function* () {
      const { indentNext } = insides;
      insides.indentNext = 0;
      const next = yield* step();
      insides.indentNext = indentNext;
      return next;
    };
  }
  return lexer;
}
