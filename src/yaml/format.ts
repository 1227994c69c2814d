import { Document, visit } from 'yaml';
import { escapeControls, escapeControlsInLines } from '../json/text.js';
import type { Json } from '../json/value.js';

/** Formats YAML that has the same value in YAML 1.1, where `no` is false, and in YAML 1.2, where `0o17` is a number. */
export function formatYaml(value: Json): string {
  const document = new Document(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  // YAML interprets escapes only inside double quotes.
  visit(document, {
    Scalar(_key, scalar) {
      const text = typeof scalar.value === 'string' ? scalar.value.replaceAll('\n', '') : '';
      if (escapeControls(text) !== text) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  return escapeControlsInLines(document.toString({ lineWidth: 0 }));
}
