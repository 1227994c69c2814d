import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf, explainError } from '../../kube/errors.js';
import type { InputProblemCollector } from './input-problems.js';
import { isUninitializedSubmodule } from '../source/file-store.js';

/** The bytes of one file or stream of manifests, with the name that messages give it. */
export interface SourceFile {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** What a second render of the same chart gave, if that differs. The template then generates a value. */
  readonly secondRender?: Uint8Array;
  /** Whether this is one document of the output of `helm template`. */
  readonly isFromHelm?: boolean;
}

export const MANIFEST_FILE = /\.(ya?ml|json)$/i;

const FAILURES: Partial<Record<string, string>> = {
  ENOENT: 'no such file or folder',
  ENOTDIR: 'no such file or folder',
  EACCES: 'no permission to read it',
};

/**
 * Reads one file of any name, or the YAML and JSON files under a folder in the order of their names. Hidden entries are
 * skipped, and a file with several symlinks is read once.
 */
export async function readPath(root: string, inputProblems: InputProblemCollector): Promise<SourceFile[]> {
  const files: SourceFile[] = [];
  const seen = new Set<string>();
  const visit = async (path: string): Promise<void> => {
    try {
      const isFolder = (await stat(path)).isDirectory();
      if (!isFolder && path !== root && !MANIFEST_FILE.test(path)) return;
      // A pipe, as in `-f <(…)`, has no real path.
      const real = await realpath(path).catch(() => path);
      if (seen.has(real)) return;
      seen.add(real);
      if (isFolder && (await isUninitializedSubmodule(real))) {
        const message = 'this is a git submodule that is not checked out; run: git submodule update --init';
        inputProblems.addError({ position: { file: path }, message });
      }
      if (!isFolder) files.push({ name: path, bytes: await readFile(path) });
      const names = isFolder ? await readdir(path) : [];
      for (const name of names.filter((one) => !one.startsWith('.')).sort()) await visit(join(path, name));
    } catch (error) {
      // An unreadable path is an error. If it were skipped, its manifests would look removed and be pruned.
      const message = /^https?:\/\//.test(path)
        ? 'a URL is not read; download it, or pipe it to -f -'
        : (FAILURES[errnoOf(error)] ?? `cannot be read: ${explainError(error)}`);
      inputProblems.addError({ position: { file: path }, message });
    }
  };
  await visit(root);
  return files;
}
