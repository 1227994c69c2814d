import type { Command, Option } from 'commander';
import { FROM_HOST, TO_HOST } from '../mirror/kinds/catalog.js';
import { EXIT } from '../runtime/exit-status.js';
import type { Io } from './io.js';

/** The values that can be completed: one of a list of words, a path, or anything. */
type CompletionValues = readonly string[] | 'path' | 'any';

interface FlagSpec {
  readonly spellings: readonly string[];
  readonly description: string;
  /** Undefined for a flag that takes no value. */
  readonly values: CompletionValues | undefined;
}

interface CommandSpec {
  readonly name: string;
  readonly description: string;
  readonly flags: readonly FlagSpec[];
  readonly operands: CompletionValues;
}

/** By the name of a command's operand. Only a cluster knows its custom resources, so those are not offered. */
const OPERAND_VALUES: Readonly<Record<string, CompletionValues>> = {
  file: 'path',
  resource: [...new Set([...TO_HOST, ...FROM_HOST].map(({ resource }) => resource.plural))].sort(),
};

function flagOf({ short, long, description, required, argChoices, flags }: Option): FlagSpec {
  const values = argChoices ?? (/<(file|path)>/.test(flags) ? 'path' : 'any');
  return {
    spellings: [short, long].filter((one) => one !== undefined),
    description,
    values: required ? values : undefined,
  };
}

function commandSpecsOf(program: Command): CommandSpec[] {
  const help = program.createHelp();
  const commands = help.visibleCommands(program);
  return commands.map((command) => {
    const operands =
      command.registeredArguments.map((one) => one.argChoices ?? OPERAND_VALUES[one.name()]).find(Boolean) ?? 'any';
    return {
      name: command.name(),
      description: command.description(),
      flags: help.visibleOptions(command).map(flagOf),
      operands: command.name() === 'help' ? program.commands.map((one) => one.name()) : operands,
    };
  });
}

/** The script must work in bash 3.2, which macOS ships. */
function bashScript(commandSpecs: readonly CommandSpec[]): string {
  const offer = (values: CompletionValues): string =>
    values === 'path' ? 'paths=1' : `words='${values === 'any' ? '' : values.join(' ')}'`;
  const cases = commandSpecs.flatMap(({ name, flags, operands }) => [
    ...flags.flatMap(({ spellings, values }) =>
      values ? [`${spellings.map((spelling) => `'${name} ${spelling} '*`).join(' | ')}) ${offer(values)} ;;`] : [],
    ),
    `'${name} '*' -') ${offer(flags.flatMap(({ spellings }) => spellings))} ;;`,
    `'${name} '*) ${offer(operands)} ;;`,
  ]);
  return `_vcsync() {
  local word=\${COMP_WORDS[COMP_CWORD]} before=\${COMP_WORDS[COMP_CWORD-1]} words= paths= reply
  # Bash splits --output=json into three words.
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=\${COMP_WORDS[COMP_CWORD-2]}; fi
  if ((COMP_CWORD == 1)); then
    ${offer([...commandSpecs.map(({ name }) => name), '--help', '--version'])}
  else
    case "\${COMP_WORDS[1]} $before \${word:0:1}" in
${cases.map((line) => `      ${line}`).join('\n')}
    esac
  fi
  COMPREPLY=()
  while IFS= read -r reply; do
    [[ -z $reply ]] || COMPREPLY+=("$reply")
  done <<<"$(if [[ $paths ]]; then compgen -f -- "$word"; else compgen -W "$words" -- "$word"; fi)"
}
complete -o filenames -F _vcsync vcsync
`;
}

function zshScript(commandSpecs: readonly CommandSpec[]): string {
  const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;
  const action = (values: CompletionValues): string =>
    values === 'path' ? '_files' : values === 'any' ? ' ' : `(${values.join(' ')})`;
  const specs = ({ spellings, description, values }: FlagSpec): string[] =>
    spellings.map((spelling) => {
      const joint = values && (spelling.startsWith('--') ? '=' : '+');
      const help = description.replace(/[[\]:\\]/g, '\\$&');
      return quoted(`*${spelling}${joint ?? ''}[${help}]${values ? `:value:${action(values)}` : ''}`);
    });
  const cases = commandSpecs.map(({ name, flags, operands }) => {
    const all = [...flags.flatMap(specs), quoted(`*:operand:${action(operands)}`)];
    return `    ${name}) _arguments \\\n${all.map((spec) => `      ${spec}`).join(' \\\n')} ;;`;
  });
  return `#compdef vcsync
_vcsync() {
  if ((CURRENT == 2)); then
    local -a names=(
${commandSpecs.map(({ name, description }) => `      ${quoted(`${name}:${description}`)}`).join('\n')}
    )
    _describe command names
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
${cases.join('\n')}
  esac
}
# As a file in fpath, this is itself the completion function's first call.
if [[ $funcstack[1] == _vcsync ]]; then _vcsync "$@"; else compdef _vcsync vcsync; fi
`;
}

function fishScript(commandSpecs: readonly CommandSpec[]): string {
  const quoted = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
  const offer = (values: CompletionValues): string[] =>
    values === 'path' ? ['-F'] : values === 'any' ? ['-f'] : ['-f', '-a', quoted(values.join(' '))];
  const rules = commandSpecs.flatMap(({ name, description, flags, operands }) => {
    const inCommand = ['-n', quoted(`__vcsync_in ${name}`)];
    return [
      ['-n', '__fish_use_subcommand', ...offer([name]), '-d', quoted(description)],
      [...inCommand, ...offer(operands)],
      ...flags.map((flag) => [
        ...inCommand,
        ...flag.spellings.map((spelling) => spelling.replace(/^--/, '-l ').replace(/^-(?=\w$)/, '-s ')),
        ...(flag.values ? ['-r', ...offer(flag.values)] : []),
        '-d',
        quoted(flag.description),
      ]),
    ];
  });
  return `function __vcsync_in
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]
end
${rules.map((rule) => `complete -c vcsync ${rule.join(' ')}`).join('\n')}
`;
}

/** Prints a script that is generated from the declared commands. It runs no program when Tab is pressed. */
export function completionCommand(program: Command, [shell]: string[], io: Io): number {
  const script = shell === 'zsh' ? zshScript : shell === 'fish' ? fishScript : bashScript;
  io.stdout.write(script(commandSpecsOf(program)));
  return EXIT.done;
}
