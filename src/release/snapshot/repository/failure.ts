// Turns what restic has printed into an error that names the cause and the remedy.
import { tryParseJson } from '../../../json/text.js';
import { textAt } from '../../../json/value.js';
import type { CommandEnd } from '../jobs/command.js';
import { redact, type RepositorySettings } from './settings.js';

/** See https://restic.readthedocs.io/en/stable/075_scripting.html#exit-codes */
export const EXIT_CODE = { incomplete: 3, noRepository: 10, locked: 11, wrongPassword: 12 };

export type FailureKind =
  | 'missing'
  | 'locked'
  | 'wrongPassword'
  | 'full'
  | 'refused'
  | 'untrusted'
  | 'unreachable'
  | 'unwritable'
  | 'damaged'
  | 'other';

const MAX_DETAIL_LINES = 3;
const MAX_LINE_LENGTH = 300;

const KIND_BY_EXIT_CODE = new Map<number, FailureKind>([
  [EXIT_CODE.noRepository, 'missing'],
  [EXIT_CODE.locked, 'locked'],
  [EXIT_CODE.wrongPassword, 'wrongPassword'],
]);

const KIND_BY_MESSAGE: readonly (readonly [RegExp, FailureKind])[] = [
  [/Save\(.*(\(507\)|\(413\)|insufficient storage|quota|storage.*full|minimum free|no space left)|\(507\)/i, 'full'],
  [/\(40[13]\)|access ?denied|InvalidAccessKeyId|signature.* not match|AuthenticationFailed/i, 'refused'],
  [/x509:/, 'untrusted'],
  [
    /dial tcp|no such host|connection re(fused|set)|i\/o timeout|timeout awaiting|request timeout|\(50[234]\)/i,
    'unreachable',
  ],
  [/Save\(</, 'unwritable'],
  [
    /verification failed|invalid data|not found in (repository|index)|> does not exist|is damaged|too short/i,
    'damaged',
  ],
];

const EXPLANATIONS: Readonly<Record<FailureKind, readonly [cause: string, remedy: string]>> = {
  missing: ['does not exist', 'check RESTIC_REPOSITORY, or create the first snapshot'],
  locked: [
    'is locked by another run of restic',
    'try again later; the lock of a run that crashed expires after 30 minutes',
  ],
  wrongPassword: ['has another password', 'correct RESTIC_PASSWORD'],
  full: ['is full', 'give it more space, or keep fewer snapshots'],
  refused: ['refused the credentials', 'correct them in the Secret, or give them access to the storage'],
  untrusted: ['has a certificate that is not trusted', "put its CA's certificate in the Secret's key RESTIC_CACERT"],
  unreachable: ['cannot be reached', "check RESTIC_REPOSITORY, and that the host's Pods may connect to it"],
  unwritable: ['cannot store data, and may be full', 'check its free space and the log of its server'],
  damaged: ['has damaged or missing data', 'choose another snapshot, and run `restic check --read-data`'],
  other: ['could not be used', 'correct the cause, and run the command again'],
};

export class RepositoryError extends Error {
  override readonly name = 'RepositoryError';

  constructor(
    { origin }: RepositorySettings,
    readonly kind: FailureKind,
    /** It must be redacted. */
    readonly detail: string,
  ) {
    const [cause, remedy] = EXPLANATIONS[kind];
    super(`the repository of ${origin} ${cause}${detail && ` (${detail})`}; ${remedy}`);
  }
}

/** With `--json`, some lines are JSON and some are not. */
function messagesIn(stderr: string): string[] {
  return stderr.split('\n').flatMap((line) => {
    const json = tryParseJson(line);
    return (textAt(json, 'error', 'message') ?? textAt(json, 'message') ?? line).split('\n');
  });
}

/** The last few different messages, redacted, on one line. They can hold the names of a tenant's files. */
export function detailOf(settings: RepositorySettings, stderr: string): string {
  const lines = messagesIn(stderr)
    .filter((line) => line.trim() !== '' && !/^Is there a repository|^Warning: at least one|^\w+:\S+$/.test(line))
    .map((line) => redact(settings, line).replace(/^Fatal: | returned error, retrying after [^:]*/g, ''))
    .map((line) =>
      line
        .replace(/\p{Cc}/gu, ' ')
        .trim()
        .slice(0, MAX_LINE_LENGTH),
    );
  return [...new Set(lines)].slice(-MAX_DETAIL_LINES).join('; ');
}

export function failureOf(settings: RepositorySettings, { exitCode, stderr }: CommandEnd): RepositoryError {
  const messages = messagesIn(stderr).join('\n');
  const byExitCode = KIND_BY_EXIT_CODE.get(exitCode);
  const kind = byExitCode ?? KIND_BY_MESSAGE.find(([pattern]) => pattern.test(messages))?.[1] ?? 'other';
  const killed =
    exitCode === 137 ? 'restic was killed, perhaps for lack of memory' : `restic ended with status ${exitCode}`;
  const isPlain = kind === 'missing' || kind === 'wrongPassword';
  return new RepositoryError(settings, kind, isPlain ? '' : detailOf(settings, stderr) || killed);
}
