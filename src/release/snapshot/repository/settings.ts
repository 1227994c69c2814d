// The content of a repository Secret. No message here may quote one of its values.
import { unescape } from 'node:querystring';
import type { SecretFiles } from '../../release.js';

/** restic takes these as paths. In the Secret they hold the file's content. */
export const FILE_VARIABLES = ['GOOGLE_APPLICATION_CREDENTIALS', 'RESTIC_CACERT', 'RESTIC_TLS_CLIENT_CERT'];
const REQUIRED_VARIABLES = ['RESTIC_REPOSITORY', 'RESTIC_PASSWORD'];
const UNSUPPORTED_VARIABLES = ['RESTIC_REPOSITORY_FILE', 'RESTIC_PASSWORD_FILE', 'RESTIC_PASSWORD_COMMAND'];
const BACKENDS = ['s3:', 'gs:', 'azure:', 'rest:', 'b2:', 'swift:'];

/** A shorter value, such as `true`, is redacted only if its key says that it is secret. */
const MIN_REDACTED_LENGTH = 8;
const SECRET_KEY = /PASS|SECRET|KEY|TOKEN|SAS/;

export interface RepositorySettings {
  /** Names the Secret in messages. */
  readonly origin: string;
  readonly variables: SecretFiles;
}

const userInfoOf = (url: string): string => /\/\/(.*)@/s.exec(url)?.[1] ?? '';

function problemOfKey(key: string, value: string): string | undefined {
  if (!/^[A-Za-z_]\w*$/.test(key)) return `has the key ${key}, which is no name of an environment variable; remove it`;
  if (value.includes('\0')) return `has binary data in ${key}; store text there`;
  if (UNSUPPORTED_VARIABLES.includes(key))
    return `has the key ${key}, which a Job cannot use; set RESTIC_REPOSITORY and RESTIC_PASSWORD instead`;
  if (FILE_VARIABLES.includes(key) && !/^\{|-----BEGIN /.test(value))
    return `has no JSON or PEM in ${key}; store the file's content there, and not its path`;
  return undefined;
}

function problemOfLocation(location: string): string | undefined {
  if (!BACKENDS.some((prefix) => location.startsWith(prefix))) {
    const kind = /^(?!local:)\w+:/.test(location)
      ? 'a kind of storage that vcsync does not support'
      : "a local path, which would be lost with the Job's Pod";
    return `has ${kind} in RESTIC_REPOSITORY; start it with one of ${BACKENDS.join(' ')}`;
  }
  // restic's own error for such a URL quotes a part of the password.
  if (/[^\w.~!$&'()*+,;=:@%-]|%(?![0-9a-f]{2})/i.test(userInfoOf(location)))
    return 'has special characters in the user or password of RESTIC_REPOSITORY; percent-encode them';
  return undefined;
}

/** Throws if restic could not work with the Secret. White space around a value, as a file leaves it, is removed. */
export function parseSettings(origin: string, data: SecretFiles): RepositorySettings {
  const variables = Object.fromEntries(Object.entries(data).map(([key, value]) => [key, value.trim()]));
  const problem = [
    ...Object.entries(variables).map(([key, value]) => problemOfKey(key, value)),
    ...REQUIRED_VARIABLES.map((key) => (variables[key] ? undefined : `has no value for ${key}; add that key`)),
    problemOfLocation(variables.RESTIC_REPOSITORY ?? ''),
  ].find(Boolean);
  if (problem) throw new Error(`${origin} ${problem}`);
  return { origin, variables };
}

function secretValuesOf({ RESTIC_REPOSITORY: location = '', ...others }: SecretFiles): string[] {
  const userInfo = userInfoOf(location);
  const password = userInfo.slice(userInfo.indexOf(':') + 1);
  const values = Object.entries(others).flatMap(([key, value]) => {
    if (SECRET_KEY.test(key)) return [value];
    return [value, ...value.split('\n')].filter((one) => one.length >= MIN_REDACTED_LENGTH);
  });
  return [password, unescape(password), ...values].flatMap((value) => [value, JSON.stringify(value).slice(1, -1)]);
}

/** Removes the Secret's values, and the user, password and query of each URL, from what restic has printed. */
export function redact({ variables }: RepositorySettings, text: string): string {
  const values = secretValuesOf(variables).filter(Boolean);
  return values
    .sort((a, b) => b.length - a.length)
    .reduce((rest, value) => rest.replaceAll(value, '***'), text)
    .replace(/\/\/[^\s/]*@/g, '//***@')
    .replace(/(https?:\/\/[^\s?"]*)\?[^\s"]*/g, '$1');
}
