"""The protocol once more, in lists and loops, for games that are tables and agents that hash all they are shown."""

import dataclasses

MODULUS = 10_007


def mix(*numbers):
    """Hashes integers, Python's or JAX's."""
    total = 0
    for number in numbers:
        total = (31 * total + number) % MODULUS
    return total


@dataclasses.dataclass
class PlainPlayer:
    agent: object
    seat: int
    num_players: int
    spec: object

    def __post_init__(self):
        self.memory, self.finished, self.scores = int(self.agent.salt), [], []
        self.peers = [seat for seat in range(self.num_players) if seat != self.seat]

    def begin(self):
        if self.agent.memory_span == "episode":
            self.memory = int(self.agent.salt)
        self.current, self.open, self.prev_action, self.prev_reward, self.step = [], None, -1, 0, 0

    def look(self, obs, episode):
        digest = 0
        if self.spec is not None:
            by_age = list(enumerate([self.current, *reversed(self.finished)]))
            for age, records in by_age[1:2] if self.spec.last_episode_only else by_age:
                digest += sum(mix(age, place, self.code(record)) for place, record in enumerate(records))
                digest += 7 * len(records) * (age > 0)
        self.memory = mix(self.memory, obs, self.prev_action, self.prev_reward, self.step, episode, self.seat, digest)

    def code(self, record):
        fields = {
            "obs": [record.get("obs", 0)],
            "actions": [record.get("action", -1)],
            "rewards": [record["reward"]],
            "peer_obs": [record["peers"].get(peer, (0, -1))[0] for peer in self.peers],
            "peer_actions": [record["peers"].get(peer, (0, -1))[1] for peer in self.peers],
            "meta_time": [record["num_finished"]],
        }
        return mix("action" in record, *(number for name in self.spec.record for number in fields[name]))

    def records(self, *names):
        return self.spec is not None and any(name in self.spec.record for name in names)

    def draft(self):
        self.open = self.open or {"reward": 0, "peers": {}, "num_finished": len(self.finished)}
        return self.open

    def close(self):
        peers_alone = self.records("peer_obs", "peer_actions") and not self.records("obs", "actions")
        if self.open and (self.open["peers"] or not peers_alone):
            self.current.append(self.open)
        self.open = None

    def witness(self, moves, reward):
        """`moves` maps each seat that moved to its observation and action."""
        if self.seat in moves:
            self.draft().update(zip(("obs", "action"), moves[self.seat], strict=True))
            self.prev_action, self.prev_reward, self.step = moves[self.seat][1], 0, self.step + 1
        for peer in self.peers:
            if peer in moves and self.records("peer_obs", "peer_actions"):
                self.draft()["peers"][peer] = moves[peer]
        if reward and self.records("rewards"):
            self.draft()["reward"] += reward
        self.prev_reward += reward

    def end(self, obs, episode, score):
        """Returns whether the history was cleared, and whether by the reward-drop rule."""
        self.close()
        if self.records("obs") and self.spec.last_obs:
            self.draft()["obs"] = obs
            self.close()
        self.look(obs, episode)
        if (spec := self.spec) is None:
            return None, None
        self.finished.append(self.current)
        self.scores.append(score)
        full = len(self.finished) == spec.num_episodes
        if full:
            first = spec.num_episodes if spec.when_full == "clear" else 1
            del self.finished[:first], self.scores[:first]
        dropped = False
        if spec.drop_ratio is not None and len(self.scores) >= 2:
            dropped = score < min(self.scores) + spec.drop_ratio * (max(self.scores) - min(self.scores))
        if dropped:
            del self.finished[:-1], self.scores[:-1]
        return dropped or (full and spec.when_full == "clear"), dropped


def play_episode(game, players, episode):
    seats = range(game.num_players)
    state, alive = int(game.starts[episode % len(game.starts)]), set(seats)
    returns, last_obs, terminated, gains = [0] * len(seats), {}, set(), []
    for player in players:
        player.begin()
    for time in range(game.max_steps):
        movers = [seat for seat in sorted(alive) if game.movers[state, seat]]
        for seat in alive:
            player = players[seat]
            if seat in movers or (player.open and player.open["peers"].keys() & movers):
                player.close()
        moves = {}
        for seat in movers:
            obs = int(game.views[state, seat])
            players[seat].look(obs, episode)
            legal = [action for action in range(3) if game.legal[state, seat, action]]
            moves[seat] = obs, legal[players[seat].memory % len(legal)]
        state = int(game.successors[state, sum(action * (seat + 1) for seat, (_, action) in moves.items()) % 5])
        gains.append(int(game.gains[state]))
        for seat in sorted(alive):
            returns[seat] += int(game.rewards[state, seat])
            players[seat].witness(moves, int(game.rewards[state, seat]))
            if game.ends[state] if game.ends.ndim == 1 else game.ends[state, seat]:
                terminated.add(seat)
            if seat in terminated or game.cuts[state] or time + 1 == game.max_steps:
                last_obs[seat] = int(game.views[state, seat])
                alive.remove(seat)
        if not alive:
            break
    return returns, last_obs, terminated, {"total": sum(gains), "peak": max(gains)}


def play_run(game, agent, line_ups, seat, spec, met):
    """Returns a dict for each episode, in which the agent meets `line_ups[met[episode]]`."""
    hero, rows = PlainPlayer(agent, seat, game.num_players, spec), []
    for episode, member in enumerate(met):
        if episode == 0 or member != met[episode - 1]:
            seated = zip(line_ups[member], hero.peers, strict=True)
            others = [PlainPlayer(peer, place, game.num_players, peer.history_spec) for peer, place in seated]
        players = [*others[:seat], hero, *others[seat:]]
        returns, last_obs, terminated, metrics = play_episode(game, players, episode)
        row = {"returns": returns[seat], "seat_returns": returns, "truncated": seat not in terminated, **metrics}
        row |= {"lengths": hero.step, "memory": hero.memory}
        for player in players:
            metric = player.spec and player.spec.drop_metric
            flags = player.end(last_obs[player.seat], episode, metrics[metric] if metric else returns[player.seat])
            if player is hero and spec is not None:
                row["history_cleared"], row["reward_dropped"] = flags
        rows.append(row)
    return rows
