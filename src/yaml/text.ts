import { Document, visit } from 'yaml';
import { escapeControls, escapeControlsInLines } from '../json/text.js';
import type { Json } from '../json/value.js';

/** YAML that reads back as the same value here, where `no` is false, and in an editor, where `0o17` is a number. */
export function yamlText(value: Json): string {
  const document = new Document(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  // An escape means its character only inside double quotes.
  visit(document, {
    Scalar(_key, scalar) {
      const text = typeof scalar.value === 'string' ? scalar.value.replaceAll('\n', '') : '';
      if (escapeControls(text) !== text) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  return escapeControlsInLines(document.toString({ lineWidth: 0 }));
}
