import { Lexer } from 'yaml';

type LexerMethod = () => Generator<string, unknown>;

/** Private members of the yaml library's lexer. Because we use them, yaml is pinned to a minor version. */
interface LexerInternals {
  indentNext: number;
  parseFlowCollection: LexerMethod;
  parseQuotedScalar: LexerMethod;
}

/**
 * A lexer that, like kubectl, lets the lines inside brackets or quotes have any indentation.
 * The specification forbids that, and the library has no option for it, but rendered charts rely on it.
 */
export function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const internals = lexer as unknown as LexerInternals;
  for (const name of ['parseFlowCollection', 'parseQuotedScalar'] as const) {
    const method = internals[name].bind(lexer);
    internals[name] = function* () {
      const { indentNext } = internals;
      internals.indentNext = 0;
      const next = yield* method();
      internals.indentNext = indentNext;
      return next;
    };
  }
  return lexer;
}
