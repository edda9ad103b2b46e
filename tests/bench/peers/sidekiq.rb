# frozen_string_literal: true

# ruby sidekiq.rb COUNT      adds COUNT jobs that do nothing
# sidekiq -r ./sidekiq.rb    runs them until SIGTERM, then prints what it ran
#
# Both find Redis through REDIS_URL.
require "json"
require "sidekiq"

Redis.silence_deprecations = true if Redis.respond_to?(:silence_deprecations=)
Sidekiq.logger = Sidekiq::Logger.new($stderr, level: Logger::WARN)

# The job, which only counts itself.
class Drill
  include Sidekiq::Worker

  TALLY = { ran: 0, first_ns: 0, last_ns: 0 } #: Hash[Symbol, Integer]
  LOCK = Mutex.new

  #: () -> void
  def perform
    LOCK.synchronize do
      TALLY[:last_ns] = Process.clock_gettime(Process::CLOCK_REALTIME, :nanosecond)
      TALLY[:first_ns] = TALLY[:last_ns] if TALLY[:ran].zero?
      TALLY[:ran] += 1
    end
  end
end

if Sidekiq.server?
  Sidekiq.on(:startup) { warn "ready" }
  at_exit { puts JSON.generate(Drill::TALLY) }
else
  Integer(ARGV.fetch(0)).times.each_slice(1000) do |slice|
    Sidekiq::Client.push_bulk("class" => Drill, "args" => slice.map { [] })
  end
end
