import { mkdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { KubeconfigError } from '../../src/kube/errors.js';
import { chooseProxy } from '../../src/kube/client/proxy-choice.js';
import { createAuthority } from '../../src/pki/in-memory-authority.js';
import { failureOf, kubeconfigOf, open, scratch } from './fixtures.js';

// Nothing here sends a request.
const server = 'https://a.example:6443';

describe('finding a context', () => {
  it('merges a KUBECONFIG list: the first of a name wins, and missing or empty files are passed over', async () => {
    const { directory, write } = scratch();
    const first = write('first', { clusters: [{ name: 'cluster', cluster: { server } }], 'current-context': '' });
    const second = write('second', kubeconfigOf({ server: 'https://b.example' }, {}, { namespace: 'ours' }));
    const third = write('third', {
      'current-context': 'other',
      contexts: [{ name: 'other', context: { cluster: 'cluster' } }],
    });
    const env = {
      KUBECONFIG: [join(directory, 'absent'), '', write('empty', ''), first, second, third].join(delimiter),
    };
    expect(await open(undefined, { env })).toMatchObject({ server, defaultNamespace: 'ours' });
    expect(await open(undefined, { env, context: 'other' })).toMatchObject({ server, defaultNamespace: 'default' });
  });

  it('falls back to the home folder, and never to a server of its own choosing', async () => {
    const { directory, write } = scratch();
    const env = { HOME: directory };
    await expect(open(undefined, { env })).rejects.toThrow(/^found no kubeconfig for the host at .*\.kube/);
    mkdirSync(join(directory, '.kube'));
    write('.kube/config', kubeconfigOf({ server: 'a.example:6443/' }));
    expect((await open(undefined, { env })).server).toBe(server);
  });

  it('reads a file that PowerShell wrote', async () => {
    const text = `\ufeff${JSON.stringify(kubeconfigOf({ server }), null, 2).replaceAll('\n', '\r\n')}`;
    expect((await open(scratch().write('config', Buffer.from(text, 'utf16le')))).server).toBe(server);
  });
});

describe('bad input', () => {
  const good = kubeconfigOf({ server });

  it.each([
    ['an unknown context', { ...good, 'current-context': 'mian' }, /has no context "mian".*it has main/],
    ['no current context', { ...good, 'current-context': null }, /has no current-context.*it has main/],
    ['a missing user', { ...good, users: null }, /has no user "user"/],
    ['no server', kubeconfigOf({}), /cluster "cluster": correct server/],
    ['a server that is no URL', kubeconfigOf({ server: 'ftp://a' }), /server is not a URL/],
    ['a wrong type', kubeconfigOf({ server }, { token: ['s3cr3t'] }), /user "user": correct token/],
    ['a token of two lines', kubeconfigOf({ server }, { token: 's3cr3t\ns3cr3t' }), /Authorization holds a line break/],
    ['a missing token file', kubeconfigOf({ server }, { tokenFile: 'absent' }), /tokenFile: cannot read .*absent/],
    [
      'a CA that is no PEM',
      kubeconfigOf({ server, 'certificate-authority-data': 'DATA+OMITTED' }),
      /is not PEM in base64/,
    ],
    ['a certificate with no key', kubeconfigOf({ server }, { 'client-certificate': 'a' }), /add client-key/],
    ['groups with no user', kubeconfigOf({ server }, { 'as-groups': ['a'] }), /add "as"/],
    ['a retired provider', kubeconfigOf({ server }, { 'auth-provider': { name: 'gcp' } }), /use an exec plugin/],
    ['a bad proxy', kubeconfigOf({ server, 'proxy-url': 'ftp://a:s3cr3t@b' }), /proxy-url is not a proxy's URL/],
    ['a kubeconfig still in base64', btoa(JSON.stringify(good)), /is not a kubeconfig/],
    ['broken YAML', 'users:\n- token: "s3cr3t\n', /cannot read the kubeconfig: .*config:\d/],
  ])('names the file and the fault, on one line with no secret, for %s', async (_, content, expected) => {
    const file = scratch().write('config', content);
    const error = await failureOf(open(file));
    expect(error).toBeInstanceOf(KubeconfigError);
    expect(error.message).toMatch(expected);
    expect(error.message).toContain(file);
    expect(error.message).not.toMatch(/s3cr3t|\n/);
  });

  it('refuses a named file that is missing', async () => {
    await expect(open(join(scratch().directory, 'absent'))).rejects.toThrow(
      /the kubeconfig of the host, .* does not exist/,
    );
  });

  it("refuses a key that is not the certificate's", async () => {
    const authority = await createAuthority('a');
    const [a, b] = await Promise.all([authority.issueClient('a'), authority.issueClient('b')]);
    const user = { 'client-certificate-data': btoa(a.certPem), 'client-key-data': btoa(b.keyPem) };
    await expect(open(scratch().write('config', kubeconfigOf({ server }, user)))).rejects.toThrow(/give a matching/);
  });
});

describe('the proxy from the environment', () => {
  it.each([
    ['https://api.corp.example', '', true],
    ['https://api.corp.example', 'other.example, corp.example', false],
    ['https://api.corp.example', '*.corp.example', false],
    ['https://corp.example', '.corp.example', true],
    ['https://notcorp.example', 'corp.example', true],
    ['https://corp.example', 'CORP.example:443', false],
    ['https://corp.example:6443', 'corp.example:443', true],
    ['https://corp.example', '*', false],
    ['https://192.0.2.7', '192.0.2.0/24', false],
    ['https://192.0.2.7', '192.0.2.8,192.0.2.0/99,2.7', true],
    ['https://[2001:db8::1]', '2001:db8::/32', false],
    ['https://127.0.0.1:6443', '', false],
    ['https://[::1]', '', false],
    ['http://corp.example', '', false],
  ])('for %s with NO_PROXY=%s is used: %s', (url, NO_PROXY, used) => {
    const proxy = chooseProxy({ server: new URL(url), origin: '' }, { https_proxy: 'proxy.example:3128', NO_PROXY });
    expect(proxy?.href).toBe(used ? 'http://proxy.example:3128/' : undefined);
  });
});
