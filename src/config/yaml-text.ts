import { stringify } from 'yaml';
import type { Json } from '../json/value.js';

/** YAML that reads back as the same value here, where `no` is false, and in an editor, where `0o17` is a number. */
export function yamlText(value: Json): string {
  return stringify(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 });
}
