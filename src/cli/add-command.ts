import type { Command, Option } from 'commander';

/** Registers a command. Commander checks the options against their declarations before it calls `action`. */
export type AddCommand = (
  name: string,
  description: string,
  options: readonly Option[],
  action: (options: never, operands: string[]) => Promise<number>,
) => Command;
