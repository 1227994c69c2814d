import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

/** Splits a list of directories, such as PATH. */
export function directoriesOf(list: string | undefined): string[] {
  return (list ?? '').split(delimiter).filter((directory) => directory !== '');
}

/** Returns the absolute path of each executable with that name, in the order of the directories. */
export function executablesIn(directories: readonly string[], name: string): string[] {
  return [...new Set(directories.map((directory) => resolve(directory, name)))].filter(isExecutable);
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
