// Reads the commands of a manual page, and the output that the page shows for them.

/** One ```sh block. */
export interface Step {
  /** The line of the page on which the block starts. */
  readonly line: number;
  readonly script: string;
  /** The lines of the ```text blocks that follow it, up to the next heading or other fenced block. */
  readonly shown: string[];
}

export interface PageScript {
  readonly steps: Step[];
  /** The arguments of each `vcsync sandbox` command in a ```sh needs-cluster block. */
  readonly sandboxes: string[][];
}

const BLOCK_OR_HEADING = /^(?<indent> *)(?<fence>`{3,})(?<info>.*)\n(?<body>(?:.*\n)*?) *\k<fence>$|^#+ /gm;

export function readPageScript(markdown: string): PageScript {
  const steps: Step[] = [];
  const sandboxes: string[][] = [];
  let previous: Step | undefined;
  for (const match of markdown.matchAll(BLOCK_OR_HEADING)) {
    const { indent = '', info = '', body = '' } = match.groups!;
    const text = body.replace(new RegExp(`^${indent}`, 'gm'), '');
    if (info === 'text') {
      previous?.shown.push(...text.split('\n').filter((line) => line.trim() !== ''));
      continue;
    }
    previous = undefined;
    if (info === 'sh') {
      previous = { line: markdown.slice(0, match.index).split('\n').length, script: text, shown: [] };
      steps.push(previous);
    } else if (info === 'sh needs-cluster') {
      for (const [, flags] of text.matchAll(/^vcsync sandbox\b([^#&\n]*)/gm))
        sandboxes.push(flags!.split(' ').filter(Boolean));
    }
  }
  return { steps, sandboxes };
}

/**
 * The first shown line that the output lacks. Each shown line must match a whole line of the output, in the same order.
 * `…` matches any text, and the width of white space does not count. The output may have further lines.
 */
export function firstMissingLine(shown: readonly string[], output: string): string | undefined {
  const squeeze = (line: string) => line.trim().replace(/\s+/g, ' ');
  let remaining = output.split('\n').map(squeeze);
  for (const line of shown) {
    if (line.trim() === '…') continue;
    const literals = squeeze(line).split('…');
    const pattern = new RegExp(`^${literals.map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('.*')}$`);
    const index = remaining.findIndex((candidate) => pattern.test(candidate));
    if (index < 0) return line;
    remaining = remaining.slice(index + 1);
  }
  return undefined;
}
