import { expect, it } from 'vitest';
import { selfContainedClientConfig } from '../../src/release/inspect/mounted-kubeconfig.js';

function read(cluster: object, user: object) {
  const kubeconfig = JSON.stringify({
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
    clusters: [{ name: 'a', cluster: { server: 'https://a.example.com', ...cluster } }],
    users: [{ name: 'a', user }],
  });
  return selfContainedClientConfig(
    { kubeconfig: `\uFEFF${kubeconfig}\r\n`, 'ca.crt': 'CA', token: 'T\n' },
    'Secret a/b',
  );
}

const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'login' };

it("takes the files of a release's kubeconfig from the same Secret, and drops an exec plugin that is not needed", () => {
  const config = read({ 'certificate-authority': 'ca.crt' }, { tokenFile: '/tenant/token', exec });
  expect([config.certificateAuthority, config.authInfo]).toEqual([{ data: btoa('CA') }, { token: 'T' }]);
});

it.each([
  ['needs an exec plugin', {}, { exec }],
  ['names the file /home/user/token', {}, { tokenFile: '/home/user/token' }],
  ['names the file /token', {}, { tokenFile: '../token' }],
  ['names the file /tenant/constructor', {}, { tokenFile: 'constructor' }],
  ['names the file /pki/ca.crt', { 'certificate-authority': '/pki/ca.crt' }, { token: 'T' }],
  ['names the file /pki/a.crt', {}, { 'client-certificate': '/pki/a.crt', 'client-key-data': 'a' }],
  ['names the file /pki/a.key', {}, { 'client-certificate-data': 'a', 'client-key': '/pki/a.key' }],
  ['has a server without TLS', { server: 'http://a.example.com' }, {}],
])("refuses a release's kubeconfig that %s", (words, cluster, user) => {
  expect(() => read(cluster, user)).toThrow(`the kubeconfig in the Secret a/b ${words}`);
});
