import { redactedKey } from '../../../yaml/redacted-key.js';
import type { SourceFile } from '../../manifest/files.js';
import { outputOf, type SourceContext } from '../command.js';
import { causeLine, errorTextIn } from '../errors.js';
import { inputsOfKustomization } from './kustomize-inputs.js';
import type { SourceTree } from '../tree.js';

/** Removes the object or line that kustomize quotes in an error, because it may belong to a Secret. */
function withoutContent(stderr: string): string {
  const withShownKeys = errorTextIn(stderr).replace(/(?<=(?:unknown field|key) ")(?:[^"\\]|\\.)*/g, redactedKey);
  return withShownKeys.replace(
    /(?:\n|\{|map\[|`|\[[^\]]*=|literal source|invalid utf8|is not a valid key name).*/s,
    '…',
  );
}

/** `kustomize build` of a folder in the tree, without plugins or remote bases. */
export async function buildKustomization(
  tree: SourceTree,
  entry: string,
  timeoutMs: number,
  context: SourceContext,
): Promise<SourceFile[]> {
  const folder = await tree.locate(entry);
  await tree.checkOut(await inputsOfKustomization(tree, folder));
  const text = await outputOf(
    {
      program: 'kustomize',
      args: ['build', '--load-restrictor=LoadRestrictionsRootOnly', folder.realPath],
      // Without PATH, kustomize cannot start git. Without other variables, a generator cannot copy one into a manifest.
      env: {},
      timeoutMs,
      explain: (cause) => `kustomize build failed: ${causeLine(withoutContent(tree.withoutRoot(cause)))}`,
    },
    context,
  );
  return [{ name: `${tree.nameOf(entry)} (rendered)`, bytes: Buffer.from(text) }];
}
