// Runs in a Pod on the host. It creates one ConfigMap after another through the tenant's Service, each on a new
// connection, and prints the name, the time and the status or error code of each write.
const { readFileSync } = process.getBuiltinModule('node:fs');
const { request } = process.getBuiltinModule('node:https');
const { setTimeout: sleep } = process.getBuiltinModule('node:timers/promises');

const [ca, cert, key] = ['ca.crt', 'admin.crt', 'admin.key'].map((file) => readFileSync(`/admin/${file}`));
const url = `https://${process.env.API_ADDRESS}/api/v1/namespaces/default/configmaps`;

const create = (name) =>
  new Promise((resolve) => {
    const options = { method: 'POST', ca, cert, key, agent: false, signal: globalThis.AbortSignal.timeout(1000) };
    request(url, options, (response) => resolve(response.resume().on('error', () => undefined).statusCode))
      .on('error', (error) => resolve(error.code))
      .end(JSON.stringify({ metadata: { name, labels: { loop: 'true' } } }));
  });

void (async () => {
  for (let number = 0; ; number++) {
    const outcome = await create(`write-${number}`);
    console.log(`write-${number} ${Date.now()} ${outcome}`);
    await sleep(100);
  }
})();
