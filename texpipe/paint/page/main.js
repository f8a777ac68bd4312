/** Starts the parts, and keeps the page in step with the server. */

/** @import {ServerState} from "./api.js" */
import { startActions } from "./actions.js";
import { pause, read } from "./api.js";
import { startClasses } from "./classes.js";
import { startControls } from "./controls.js";
import { say } from "./dom.js";
import { startFinish } from "./finish.js";
import { startImages } from "./images.js";
import { resume } from "./outbox.js";
import { listenToPointers } from "./pointer.js";
import { startStage } from "./stage.js";
import { state, update } from "./state.js";
import { startStatus } from "./status.js";

const RETRY_MILLISECONDS = 1000;

/** The server answers when it has news. A hidden tab does not ask, since all tabs share six connections. */
async function follow() {
  for (;;) {
    if (document.hidden)
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    try {
      /** @type {ServerState} */
      const server = await read("state", { after: state.isConnected ? (state.server?.serial ?? -1) : -1 });
      if (server.project !== state.project.id) throw new Error("Another project is served here now.");
      const revision = server.run === state.server?.run ? Math.max(server.revision, state.revision) : server.revision;
      update({ server, revision, isConnected: true });
    } catch {
      update({ isConnected: false });
      await pause(RETRY_MILLISECONDS);
    }
  }
}

history.replaceState(null, "", location.pathname + location.hash); // The token is in a cookie now.
state.project = await read("project");
document.title = `${state.project.name} · texpipe paint`;
say("#project", state.project.name);
for (const start of [listenToPointers, startStage, startClasses, startControls, startStatus, startFinish, startActions])
  start();
resume();
void follow();
await startImages();
