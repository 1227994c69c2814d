/** Every format below can be recognized from this many bytes at the start of a file. */
export const POINTER_BYTES = 1024;

const FORMATS: readonly (readonly [description: string, start: RegExp])[] = [
  [
    'a Git LFS pointer',
    /^version https?:\/\/(?:(?:git-lfs|hawser)\.github\.com\/spec\/v1|git-media\.io\/v\/2)\r?\n(?:ext-.*\r?\n)*oid sha256:[\da-f]{64}\r?\nsize \d/,
  ],
  ['encrypted by git-crypt', /^\0GITCRYPT\0/],
  ['a git-annex pointer', /^\/annex\/objects\/[A-Z\d]+-\S*-\S+\s*$/],
  ['a git-fat pointer', /^#\$# git-fat [\da-f]{40}/],
];

/** Describes the file if it is a pointer that a git filter, such as LFS, committed in place of the content. */
export function describeFilterPointer(start: Buffer): string | undefined {
  const text = start.toString('latin1', 0, POINTER_BYTES);
  return FORMATS.find(([, pattern]) => pattern.test(text))?.[0];
}
