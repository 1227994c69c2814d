import { fieldPathSchema } from '../../config/schema-parts.js';
import type { JsonObject } from '../../json/value.js';
import { groupOf } from '../../kube/object.js';
import type { ValuesKey } from './values.js';

/** In vcluster, `[*]` also matches the entries of a map. In vcsync it matches only list items. */
const OVER_A_MAP = /(labels|annotations|[dD]ata)\[\*\]/;
const NO_EXPRESSIONS = 'vcsync runs no JavaScript; write it under patches, with set, remove, or match and replace';

function isPath(text: string): boolean {
  return fieldPathSchema.safeParse(text).success && !OVER_A_MAP.test(text);
}

function referenceOf(reference: ValuesKey, base: string): JsonObject | undefined {
  const [apiVersion, kind, namePath] = ['apiVersion', 'kind', 'namePath'].map((name) => reference.at(name).text());
  const path = [base, namePath].filter(Boolean).join('.');
  if (!apiVersion || !kind || !isPath(path)) {
    reference.omit('a reference needs an apiVersion, a kind and a plain path to the name');
    return undefined;
  }
  for (const name of ['apiVersionPath', 'kindPath'])
    reference.at(name).omit(`a reference has one fixed kind, so this one always names a ${kind}`);
  const parentOf = (text = ''): string => text.slice(0, text.lastIndexOf('.') + 1);
  const namespacePath = reference.at('namespacePath').text();
  const isBeside = parentOf(namespacePath) === parentOf(namePath);
  if (!isBeside)
    reference.at('namespacePath').omit('a namespace is translated only if it is in the same map as the name');
  return {
    path,
    resource: [kind.toLowerCase(), groupOf(apiVersion)].filter(Boolean).join('.'),
    namespaceKey: isBeside ? namespacePath?.slice(parentOf(namespacePath).length) : undefined,
  };
}

/** Converts vcluster's patches of a `toHost` resource to `references` and `selectors`. */
export function declarationsOf(patches: ValuesKey): JsonObject {
  const references: JsonObject[] = [];
  const selectors: string[] = [];
  for (const patch of patches.items()) {
    const path = patch.at('path').text() ?? '';
    if (!isPath(path)) {
      patch.omit(
        'a path may have only field names, and [*] for every item of a list; rewrite it without list indexes and map wildcards',
      );
      continue;
    }
    for (const name of ['expression', 'reverseExpression']) patch.at(name).omit(NO_EXPRESSIONS);
    if (patch.at('labels').value) selectors.push(path);
    const reference = patch.at('reference').isSet && referenceOf(patch.at('reference'), path);
    if (reference) references.push(reference);
  }
  return {
    references: references.length > 0 ? references : undefined,
    selectors: selectors.length > 0 ? selectors : undefined,
  };
}

export function omitImportPatches(patches: ValuesKey): void {
  for (const patch of patches.items())
    patch.omit('an import takes only patches with set, remove, or match and replace');
}
