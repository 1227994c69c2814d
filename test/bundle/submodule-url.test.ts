import { execFileSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { resolveSubmoduleUrl, submoduleConfig } from '../../src/bundle/source/git/submodule-url.js';
import { gitSchema } from '../../src/config/git-schema.js';
import { newRepository } from './source-fixtures.js';

const HTTPS = 'https://git.example.test/team/ops.git';
const SCP = 'git@git.example.test:team/ops.git';

describe("a submodule's URL", () => {
  it('is resolved as git resolves it', () => {
    const { url, git, commitSubmodule } = newRepository({});
    const relativeUrls = ['../lib.git', './lib', '../../other/lib.git/', './.././lib', '../a/../lib'];
    for (const [index, relative] of relativeUrls.entries()) commitSubmodule(`s${index}`, undefined, relative);
    const parents = [HTTPS, `${HTTPS}/`, SCP, 'ssh://git@git.example.test:2222/a/b', '/srv/ops', 'file:///srv/a/ops'];
    for (const parent of parents) {
      git('config', 'remote.origin.url', parent);
      // `init` only writes the resolved URLs to the config, and contacts no server.
      execFileSync('git', ['-C', url, 'submodule', '--quiet', 'init']);
      for (const [index, relative] of relativeUrls.entries()) {
        expect(resolveSubmoduleUrl(parent, relative)).toBe(git('config', `submodule.s${index}.url`));
        git('config', '--remove-section', `submodule.s${index}`);
      }
    }
  });

  it.each([
    ['/srv/ops', 'ext::true', 'is refused'],
    ['/srv/ops', '--upload-pack=true', 'is refused'],
    ['/srv/ops', 'lib.git', 'is refused'],
    [HTTPS, 'git://git.example.test/lib', 'is refused'],
    [HTTPS, 'ssh://-oProxyCommand=true/lib', 'is refused'],
    [HTTPS, '../lib\n.git', 'is refused'],
    [SCP, '../../-lib', 'is refused'],
    [HTTPS, '/srv/lib', 'is a local path'],
    [HTTPS, 'file:///srv/lib', 'is a local path'],
    [SCP, 'file:/srv/lib', 'is a local path'],
    [HTTPS, '../../../../srv/lib', 'has more ../'],
    [SCP, '../../../srv/lib', 'has more ../'],
  ])('in %s may not be %j', (parent, url, message) => {
    expect(() => resolveSubmoduleUrl(parent, url)).toThrow(message);
  });
});

describe("the source's credentials", () => {
  const configFor = (source: object, url: string) => submoduleConfig(gitSchema.parse(source), url, 'a'.repeat(40));

  it.each([
    ['https://GIT.example.test:443/other/lib.git', true],
    ['https://alice@git.example.test/lib.git', true],
    ['http://git.example.test/lib.git', false],
    ['https://git.example.test:8443/lib.git', false],
    ['https://git.example.test@other.test/lib.git', false],
    [SCP, false],
  ])('for HTTPS go to %s: %s', (url, isSent) => {
    const source = { url: HTTPS.replace('//', '//robot:s3cret@'), passwordFile: 's3cret', usernameFile: 'robot' };
    const config = configFor(source, url);
    expect(JSON.stringify(config).match(/robot|s3cret/g)?.length ?? 0).toBe(isSent ? 4 : 0);
  });

  it('may include knownHostsFile for the SSH submodules of an HTTPS repository', () => {
    const source = { url: HTTPS, knownHostsFile: 'hosts' };
    expect(configFor({ ...source, submodules: true }, SCP).knownHostsFile).toBe('hosts');
    expect(() => configFor(source, SCP)).toThrow('is for an SSH URL only');
  });

  it.each([
    ['git@git.example.test:other/lib.git', true],
    ['ssh://git@git.example.test:22/lib.git', true],
    ['ssh://git@git.example.test:2222/lib.git', false],
    ['git@other.test:lib.git', false],
    ['ssh://other.test%2f@git.example.test/lib.git', false],
    ['ssh://git.example.test/a@[other.test]/lib.git', false],
    [HTTPS, false],
  ])('for SSH go to %s: %s', (url, isSent) => {
    const { sshKeyFile, knownHostsFile } = configFor({ url: SCP, sshKeyFile: 'key', knownHostsFile: 'hosts' }, url);
    expect([sshKeyFile, knownHostsFile]).toEqual([isSent ? 'key' : undefined, 'hosts']);
  });
});
