// The generated parts of docs/reference/commands.md.
import type { Argument, Command, Option } from 'commander';
import { examplesOf } from '../../src/cli/examples.js';
import { createProgram } from '../../src/cli/program.js';
import { code, escaped, table, yamlCode } from './markdown.js';
import { fillParts } from './markers.js';

/** The commands are only read, never run. */
export function commands(): readonly Command[] {
  const { stdin, stdout, stderr } = process;
  return createProgram({ stdin, stdout, stderr, env: {}, signal: AbortSignal.abort() }, () => undefined).commands;
}

function sentence(text: string): string {
  return `${escaped(text.charAt(0).toUpperCase() + text.slice(1))}.`;
}

function argumentName(argument: Argument): string {
  const name = argument.name() + (argument.variadic ? '...' : '');
  return argument.required ? `<${name}>` : `[${name}]`;
}

function row(name: string, input: Argument | Option, type: string, isRequired: boolean): string[] {
  // A default that is worked out when the command runs is written at the end of the help text.
  const [, description = input.description, computedDefault] = /^(.*) \(default: (.*)\)$/.exec(input.description) ?? [];
  const fixedDefault: unknown = input.defaultValue;
  return [
    code(name),
    input.argChoices?.map(code).join(', ') ?? type,
    isRequired
      ? 'required'
      : (computedDefault ?? (typeof fixedDefault === 'string' ? code(fixedDefault) : yamlCode(fixedDefault))),
    sentence(description),
  ];
}

function section(command: Command): string {
  const { registeredArguments, options } = command;
  const rows = [
    ...registeredArguments.map((argument) => row(argumentName(argument), argument, 'string', argument.required)),
    ...options.map((option) => row(option.flags, option, option.required ? 'string' : 'switch', option.mandatory)),
  ];
  return [
    `### ${code(`vcsync ${command.name()}`)}`,
    sentence(command.description()),
    ['```sh', ...examplesOf(command.name()), '```'].join('\n'),
    table(['Argument or flag', 'Type', 'Default', 'Description'], rows),
  ].join('\n\n');
}

function summary(command: Command): string[] {
  return [`[${code(command.name())}](#vcsync-${command.name()})`, sentence(command.description())];
}

export function commandsPage(page: string): string {
  return fillParts(page, (name) => {
    if (name === 'summary') return table(['Command', 'Description'], commands().map(summary));
    if (name === 'commands') return commands().map(section).join('\n\n');
    throw new Error(`the marker "${name}" is not known; use "summary" or "commands"`);
  });
}
