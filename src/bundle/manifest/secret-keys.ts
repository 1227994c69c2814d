import type { KeyPath } from '../../json/key-path.js';
import type { ParsedDocument } from '../../yaml/documents.js';
import { entries, own, type JsonObject } from '../../json/value.js';

const VALID_DATA_KEY = /^[\w.-]+$/;
const ADVICE = 'Put a space after each colon, and quote a value that contains a comma';

export function isSecret({ apiVersion, kind }: JsonObject): boolean {
  return apiVersion === 'v1' && kind === 'Secret';
}

/**
 * Finds the keys of a Secret that are probably a value or a part of one, as in `{password:hunter2}` and
 * `{password: hun,ter2}`. The API server and a plan would print such a key, so it must not reach them.
 */
export function secretKeyErrors(object: JsonObject, lacksColon: ParsedDocument['lacksColon']): [KeyPath, string][] {
  if (!isSecret(object)) return [];
  return ['data', 'stringData'].flatMap((field) =>
    entries(own(object, field)).flatMap(([key]): [KeyPath, string][] => {
      const path = [field, key];
      if (VALID_DATA_KEY.test(key) && !lacksColon(path)) return [];
      const mistake = lacksColon(path)
        ? 'an entry that is not `key: value`'
        : 'a key with characters other than letters, digits, "-", "_" and "."';
      return [
        [path, `${field} has ${mistake}. The key is not shown, because it may contain a secret value. ${ADVICE}`],
      ];
    }),
  );
}
