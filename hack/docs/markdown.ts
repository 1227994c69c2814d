// Writes Markdown. Prettier aligns it afterwards.
import { stringify } from 'yaml';

const MAX_CELL_LENGTH = 160;

export function code(text: string): string {
  return `\`${text}\``;
}

/** Returns a value as one line of YAML, or an empty string for undefined. */
export function yamlCode(value: unknown): string {
  if (value === undefined) return '';
  return code(stringify(value, { collectionStyle: 'flow', lineWidth: 0, singleQuote: true }).trim());
}

/** Escapes the characters that Markdown would interpret, except inside backticks. */
export function escaped(text: string): string {
  return text.replace(/`[^`]*`|[*<]/g, (match) => (match.length > 1 ? match : `\\${match}`));
}

/** Throws if a cell is too long. The error names the row by its first cell. */
export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  for (const row of rows) {
    const cell = row.find(({ length }) => length > MAX_CELL_LENGTH);
    if (cell) throw new Error(`${row[0]} has a cell of more than ${MAX_CELL_LENGTH} characters; shorten it: ${cell}`);
  }
  return [headings, headings.map(() => '---'), ...rows]
    .map((row) => `| ${row.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}
