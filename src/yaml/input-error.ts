/** A position in a file. Lines and columns start at 1. */
export interface Position {
  file: string;
  line?: number;
  column?: number;
}

export interface InputProblem {
  position: Position;
  message: string;
}

/**
 * A mistake in the user's input, which a retry cannot fix. The message has a `file:line: message` line for each
 * problem.
 */
export class InputError extends Error {
  override readonly name = 'InputError';
  readonly problems: InputProblem[];

  constructor(problems: InputProblem[]) {
    super(problems.map(({ position, message }) => `${formatPosition(position)}: ${message}`).join('\n'));
    this.problems = problems;
  }
}

export function badFlag(flag: string, message: string): InputError {
  return new InputError([{ position: { file: flag }, message }]);
}

export function formatPosition({ file, line }: Position): string {
  return line === undefined ? file : `${file}:${line}`;
}
